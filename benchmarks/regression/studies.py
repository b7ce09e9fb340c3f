"""The simulations of Li, Li and Chen (Biometrics 2023): `python studies.py {one,two,a1-size,a1-zeros,a2,a3}`.

Errors are on 400 test samples, over that of predicting the training mean, as mean ± standard error over replicates.
"""

import argparse

import log_contrast
import numpy as np
import pandas as pd
from scipy.stats import ttest_rel
from simulations import add_noise, logistic_normal, study_two_coef, study_two_tree, truncate

from sc_wrench.regression import RelativeShiftCV, Tree

N_TEST, DEPTH = 400, 10_000
TREE_PENALTIES = ("l1", "cl2", "dl2")


def relative_errors(X, logs, y, penalties, tree=None):
    train, test = slice(-N_TEST), slice(-N_TEST, None)
    predictions = {
        name: RelativeShiftCV(name, tree=tree).fit(X[train], y[train]).predict(X[test]) for name in penalties
    }
    predictions["log-contrast"] = log_contrast.predict(logs[train], y[train], logs[test])
    null = np.mean((y[test] - y[train].mean()) ** 2)
    return {name: np.mean((y[test] - values) ** 2) / null for name, values in predictions.items()}


def shift_model(rng, coef, penalties, tree=None):
    truth = logistic_normal(rng, 100 + N_TEST, len(coef))
    X = truncate(truth, 0.5 / len(coef))
    logs = np.log(np.where(X > 0, X, X[X > 0].min() / 2))
    return relative_errors(X, logs, add_noise(rng, truth @ coef), penalties, tree)


def study_one(rng):
    return shift_model(rng, np.repeat([-1, 2, 0], [20, 10, 70]), ("es", "ridge"))


def study_two(rng, p):
    return shift_model(rng, study_two_coef(rng, p), ("es", "ridge", *TREE_PENALTIES), study_two_tree(p))


def log_contrast_model(rng, n=100, p=100, zeros=0.0, snr=1):
    truth = logistic_normal(rng, n + N_TEST, p)
    y = add_noise(rng, np.log(truth[:, :8]) @ [1, -0.8, 0.6, 0, 0, -1.5, -0.5, 1.2], snr)
    counts = rng.multinomial(DEPTH, truncate(truth, np.quantile(truth, zeros)))
    return relative_errors(counts, np.log(np.maximum(counts, 0.5)), y, ["es"])


def small_tree(rng):
    tree, coef = Tree([6, 6, 7, 7, 9, 9, 8, 8, 10, 10, -1]), np.repeat([0.5, 2], [4, 2])
    truth = logistic_normal(rng, 100 + N_TEST, 6)
    X, y = truncate(truth, 0.5 / 6), add_noise(rng, truth @ coef)
    null, results = np.mean((y[100:] - y[:100].mean()) ** 2), {}
    for name in TREE_PENALTIES:
        model = RelativeShiftCV(name, tree=tree).fit(X[:100], y[:100])
        should_be_zero = model.node_coef_[tree.names[:-1].astype(int) < 8]
        results[name, "coefficient MSE"] = np.mean((model.coef_ + model.intercept_ - coef) ** 2)
        results[name, "test error"] = np.mean((y[100:] - model.predict(X[100:])) ** 2) / null
        results[name, "size of null nodes"] = np.abs(should_be_zero).mean()
        results[name, "null nodes at zero"] = np.mean(should_be_zero == 0)
    return results


def replicate(study, replicates, **settings):
    table = pd.DataFrame([study(np.random.default_rng(seed), **settings) for seed in range(replicates)])
    print(f"{study.__name__} {settings}, {replicates} replicates")
    for name, values in table.items():
        print(f"  {name}: {values.mean():.4f} ± {values.sem():.4f}", flush=True)
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["one", "two", "a1-size", "a1-zeros", "a2", "a3"])
    match parser.parse_args().study:
        case "one":
            replicate(study_one, 50)
        case "two":
            replicate(study_two, 50, p=100)
        case "a1-size":
            for n, p in ((50, 100), (50, 200), (100, 100), (100, 200)):
                replicate(log_contrast_model, 20, n=n, p=p)
        case "a1-zeros":
            for snr in (1, 10):
                for zeros in (0, 0.2, 0.4, 0.6, 0.8):
                    replicate(log_contrast_model, 10, zeros=zeros, snr=snr)
        case "a2":
            for p in (400, 1000):
                replicate(study_two, 8, p=p)
        case "a3":
            table = replicate(small_tree, 60)
            for a, b in (("l1", "cl2"), ("l1", "dl2"), ("cl2", "dl2")):
                test = ttest_rel(table[a, "coefficient MSE"], table[b, "coefficient MSE"])
                print(f"  paired t-test of coefficient MSE, {a} against {b}: p = {test.pvalue:.2g}")


if __name__ == "__main__":
    main()
