"""Random problems, and cvxpy's answer to them. The oracle builds its own design from the parents as given."""

import anndata as ad
import cvxpy as cp
import numpy as np
import pandas as pd

PENALTIES = ["es", "l1", "cl2", "dl2", "ridge"]


def random_parents(rng, p, widest=5):
    """Join random nodes, two or more at a time, until one is left."""
    parents, loose = [-1] * p, list(range(p))
    while len(loose) > 1:
        rng.shuffle(loose)
        for _ in range(min(rng.integers(2, widest + 1), len(loose))):
            parents[loose.pop()] = len(parents)
        loose.append(len(parents))
        parents.append(-1)
    return np.array(parents)


def random_problem(rng, n, p, n_covariates=0, depth=200):
    """Counts with very uneven parts and many zeros, covariates in odd units, and an outcome."""
    abundance = np.exp(rng.normal(0, 1.5, p) + rng.normal(size=(n, p)))
    counts = rng.poisson(depth * abundance / abundance.sum(axis=1, keepdims=True))
    counts[counts.sum(axis=1) == 0, 0] = 1
    Z = rng.normal(3, 1, (n, n_covariates)) * 10.0 ** np.arange(n_covariates)
    signal = closed(counts) @ rng.choice([-4.0, 0, 6], p)
    return counts, Z, signal + Z @ 0.1 ** np.arange(n_covariates) + rng.normal(0, 0.3, n)


def closed(counts):
    return counts / counts.sum(axis=1, keepdims=True)


def ancestors(parents):
    """Nodes × nodes: whether the column is the row or lies above it."""
    above = np.eye(len(parents))
    for node in range(len(parents)):
        up = parents[node]
        while up >= 0:
            above[node, up], up = 1, parents[up]
    return above


def penalty_term(penalty, coef, parents):
    """The penalty of the parts' coefficients or, with a tree, of all nodes' (the root's is last)."""
    if penalty == "es":
        j, k = np.triu_indices(coef.shape[0], 1)
        return cp.norm1(coef[j] - coef[k])
    if penalty == "ridge":
        return cp.sum_squares(coef - cp.mean(coef)) / 2
    if penalty == "l1":
        return cp.norm1(coef[:-1])
    below = ancestors(parents) - np.eye(len(parents))
    members = (parents == u if penalty == "cl2" else below[:, u] for u in np.unique(parents[:-1]))
    return sum(cp.norm2(coef[np.flatnonzero(group)]) for group in members)


def cvxpy_minimum(penalty, alpha, counts, Z, y, parents):
    """The least objective: by logistic loss if `y` is boolean."""
    X = closed(counts)
    design = X if penalty in ("es", "ridge") else X @ ancestors(parents)[: X.shape[1]]
    coef = cp.Variable(design.shape[1])
    fit = design @ coef + (Z / Z.std(axis=0) @ cp.Variable(Z.shape[1]) if Z.size else 0)
    loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * y, fit))) if y.dtype == bool else cp.sum_squares(y - fit) / 2
    objective = loss / len(y) + penalty_term(penalty, coef * alpha ** (0.5 if penalty == "ridge" else 1), parents)
    problem = cp.Problem(cp.Minimize(objective))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-9)
    return objective.value


def objective_of(model, X, y):
    """Recompute a fitted estimator's objective from its predictions and coefficients."""
    coef, parents = model.coef_, None
    if model.tree_ is not None:
        coef, parents = np.append(model.node_coef_, 0), model.tree_.parents
        shift = ancestors(parents)[: len(model.coef_)] @ coef - model.coef_
        assert np.ptp(shift) <= 1e-9 * max(1, np.abs(coef).max())
    penalty = penalty_term(model.penalty_, cp.Constant(coef), parents).value
    if y.dtype == bool:
        return -np.mean(np.log(model.predict_proba(X)[np.arange(len(y)), 1 * y])) + model.alpha_ * penalty
    return np.mean((y - model.predict(X)) ** 2) / 2 + model.alpha_ * penalty


def survey(n=90, depth=3000):
    """Samples × taxa, most of them rare."""
    rng = np.random.default_rng(0)
    return rng.poisson(depth * closed(np.geomspace(1, 1e-4, 300) * rng.gamma(4, size=(n, 300))))


def cohort(n=48, seed=0):
    """Samples × cell types, two for each donor. Age follows the share of myeloid cells, and sex."""
    rng = np.random.default_rng(seed)
    var = pd.DataFrame(
        {
            "lineage": ["lymphoid"] * 4 + ["myeloid"] * 3 + [None],
            "family": ["T", "T", "B", "B", "mono", "mono", None, None],
        },
        index=["CD4/8", "_Treg", "naive $B$", "memory B", "CD14", "CD16", "DC", "platelet"],
    )
    counts = rng.poisson(300 * rng.dirichlet(np.full(8, 1.5), n))
    obs = pd.DataFrame(
        {"donor": [f"d{i // 2}" for i in range(n)], "sex": rng.choice(["f", "m"], n), "bmi": rng.normal(25, 3, n)},
        index=[f"s{i}" for i in range(n)],
    )
    obs["age"] = 30 + 60 * closed(counts)[:, 4:7].sum(axis=1) + 8 * (obs["sex"] == "m") + rng.normal(0, 1, n)
    return ad.AnnData(counts, obs=obs, var=var)
