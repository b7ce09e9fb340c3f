"""Run one peer on a saved problem: `python peers.py PEER PROBLEM.npz [TOLERANCE]`.

Without a tolerance, print the loosest at which the peer's objective is within 1e-6 of the minimum all along the path.
With one, print its time. This file imports nothing of sc_wrench, because adelie needs an environment with NumPy 1.
"""

import json
import sys
import time
import warnings

import numpy as np

ACCURACY = 1e-6


def best_time(function, seconds=0.5):
    """The fastest of as many calls as fit in `seconds`, and the result."""
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def is_logistic(y):
    return y.dtype == bool


def lasso_path(B, y, alphas, starts, tol):
    from sklearn.linear_model import lasso_path

    return lasso_path(B, y, alphas=alphas, tol=tol, max_iter=100_000)[1].T


def lars_path(B, y, alphas, starts, tol):
    from sklearn.linear_model import lars_path

    knots, _, coef = lars_path(B, y, alpha_min=alphas[-1], method="lasso", max_iter=10_000)
    position = np.interp(-alphas, -knots, np.arange(len(knots)))
    before = np.minimum(position.astype(int), len(knots) - 2)
    return (coef[:, before] + (coef[:, before + 1] - coef[:, before]) * (position - before)).T


def adelie(B, y, alphas, starts, tol):
    import adelie

    state = adelie.grpnet(
        B,
        adelie.glm.binomial(y.astype(float)) if is_logistic(y) else adelie.glm.gaussian(y),
        groups=starts,
        penalty=np.ones(len(starts)),
        lmda_path=alphas,
        intercept=is_logistic(y),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        adev_tol=1.0,
        n_threads=1,
        progress_bar=False,
    )
    return np.column_stack([state.betas.toarray(), state.intercepts]) if is_logistic(y) else state.betas.toarray()


def skglm(B, y, alphas, starts, tol):
    from skglm import GroupLasso

    if is_logistic(y):
        return skglm_logistic(B, y, alphas, starts, tol)
    sizes = np.diff(starts, append=B.shape[1]).tolist()
    model = GroupLasso(sizes, tol=tol * alphas[0], fit_intercept=False, warm_start=True, max_epochs=100_000)
    return np.array([model.set_params(alpha=alpha).fit(B, y).coef_.copy() for alpha in alphas])


def skglm_logistic(B, y, alphas, starts, tol):
    from skglm import datafits, penalties, solvers

    bounds, columns = np.append(starts, B.shape[1]).astype(np.int32), np.arange(B.shape[1], dtype=np.int32)
    is_lasso, signs, coef, path = len(starts) == B.shape[1], 2.0 * y - 1, np.zeros(B.shape[1] + 1), []
    solver = (solvers.ProxNewton if is_lasso else solvers.GroupProxNewton)(tol=tol * alphas[0], fit_intercept=True)
    for alpha in alphas:
        loss = datafits.Logistic() if is_lasso else datafits.LogisticGroup(bounds, columns)
        penalty = (
            penalties.L1(alpha) if is_lasso else penalties.WeightedGroupL2(alpha, np.ones(len(starts)), bounds, columns)
        )
        coef = solver.solve(B, signs, loss, penalty, coef.copy(), B @ coef[:-1] + coef[-1])[0]
        path.append(coef)
    return np.array(path)


def main(name, file, tolerance=None):
    warnings.simplefilter("ignore")
    saved = dict(np.load(file))
    B, y, alphas, starts = np.asfortranarray(saved["B"]), saved["y"], saved["alphas"], saved["starts"]
    peer = {"lasso_path": lasso_path, "lars_path": lars_path, "adelie": adelie, "skglm": skglm}[name]

    def error(coef):
        if len(coef) < len(alphas):
            return np.inf
        coef, intercept = np.hsplit(coef, [B.shape[1]])
        penalty, fit = np.sqrt(np.add.reduceat(coef**2, starts, axis=1)).sum(axis=1), coef @ B.T
        loss = np.logaddexp(0, (1 - 2 * y) * (fit + intercept)) if is_logistic(y) else (y - fit) ** 2 / 2
        return float(np.max((loss.mean(axis=1) + alphas * penalty) / saved["minimum"] - 1))

    if tolerance is None:
        digits = 2.0
        while digits < 14 and (excess := error(peer(B, y, alphas, starts, 10**-digits))) > ACCURACY:
            digits += 0.5 if excess < 1e-4 else 1
        return 10**-digits
    peer(B, y, alphas[:5], starts, float(tolerance))  # imports and compilation are not timed
    seconds, coef = best_time(lambda: peer(B, y, alphas, starts, float(tolerance)))
    return {"seconds": seconds, "error": error(coef)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
