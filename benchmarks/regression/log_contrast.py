"""The baseline: a lasso on log proportions whose coefficients sum to zero (Lin et al., Biometrika 2014).

`python log_contrast.py` checks it against cvxpy.
"""

import numpy as np
from sklearn.model_selection import KFold

from sc_wrench.regression._l1 import L1Solver


def lasso_path(logs, y, alphas):
    """The constraint enters as one more sample, of great weight, whose outcome is zero."""
    design = np.column_stack([logs.T, np.full(logs.shape[1], 1000 * logs.std() * np.sqrt(len(y)))])
    return L1Solver(np.ascontiguousarray(design), np.append(y, 0)).solve(alphas * len(y), 1e-5, 1000).coef


def predict(logs, y, new_logs, covariates=None, new_covariates=None):
    """Choose alpha by five-fold cross-validation, with the intercept and covariates unpenalised, and predict."""
    logs, new_logs = (table - table.mean(axis=1, keepdims=True) for table in (logs, new_logs))
    free, new_free = (
        np.column_stack([np.ones(len(table)), *([] if extra is None else [extra])])
        for table, extra in ((logs, covariates), (new_logs, new_covariates))
    )

    def adjust(rows):
        on_logs, on_y = (np.linalg.lstsq(free[rows], values[rows])[0] for values in (logs, y))
        return logs[rows] - free[rows] @ on_logs, y[rows] - free[rows] @ on_y, on_logs, on_y

    def fit(rows, alphas, test_logs, test_free):
        left_logs, left_y, on_logs, on_y = adjust(rows)
        return lasso_path(left_logs, left_y, alphas) @ (test_logs - test_free @ on_logs).T + test_free @ on_y

    left_logs, left_y, *_ = adjust(slice(None))
    alphas = np.ptp(left_y @ left_logs) / (2 * len(y)) * np.geomspace(1, 1e-2, 50)
    errors = sum(
        np.mean((fit(train, alphas, logs[test], free[test]) - y[test]) ** 2, axis=1)
        for train, test in KFold(5, shuffle=True, random_state=0).split(y)
    )
    return fit(slice(None), alphas[: errors.argmin() + 1], new_logs, new_free)[-1]


if __name__ == "__main__":
    import cvxpy as cp

    rng = np.random.default_rng(0)
    logs, y, coef = rng.normal(size=(40, 60)), rng.normal(size=40), cp.Variable(60)
    cp.Problem(cp.Minimize(cp.sum_squares(y - logs @ coef) / 80 + 0.05 * cp.norm1(coef)), [cp.sum(coef) == 0]).solve()
    np.testing.assert_allclose(lasso_path(logs, y, np.array([0.05]))[0], coef.value, atol=1e-4)
    print("agrees with cvxpy")
