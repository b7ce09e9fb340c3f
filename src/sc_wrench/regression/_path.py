"""The whole path of a penalty, in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ._penalties import PenaltyName, choose_penalty
from ._problem import RelativeShiftPath, Task, warn_unless_converged
from ._samples import (
    Columns,
    Loss,
    Matrix,
    TreeLike,
    check_power,
    covariate_positions,
    plain_table,
    read_outcome,
    read_samples,
    read_tree,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def relative_shift_path(
    X: Matrix,
    y: ArrayLike,
    *,
    penalty: PenaltyName | None = None,
    tree: TreeLike = None,
    covariates: Columns = None,
    power: float = 1.0,
    loss: Loss | None = None,
    alphas: int | ArrayLike = 50,
    eps: float = 1e-3,
    tol: float = 1e-6,
    max_iter: int = 1000,
) -> RelativeShiftPath:
    """Fit relative-shift regression at many strengths of its penalty.

    Parameters
    ----------
    X
        Samples × parts: counts or proportions, dense or sparse, and any covariates.
    y
        The outcome of each sample: a number, or one of two classes. The log odds are then those of the class that
        sorts last, and `loss` may be left out.
    penalty, tree, covariates, power, loss, tol, max_iter
        As in :class:`RelativeShift`.
    alphas
        The strengths, or their number. They are then spaced evenly in the logarithm, from the least at which all
        coefficients are equal down to `eps` times that.
    eps
        The ratio of the last alpha to the first. Under ``"ridge"``, whose path starts at 100 times the largest
        variance of any direction in the proportions, the ratio is its square.

    Returns
    -------
    The fits, in order of descending alpha.

    Examples
    --------
    >>> import numpy as np
    >>> from sc_wrench.regression import relative_shift_path
    >>> X = np.random.default_rng(0).dirichlet(np.ones(4), 50)
    >>> path = relative_shift_path(X, X @ [1, 1, 3, 3], alphas=20)
    >>> (path.coef + path.intercept[:, None])[-1].round(2)
    array([1., 1., 3., 3.])
    """
    names = getattr(X, "columns", None)
    table = X if sparse.issparse(X) else np.asarray(plain_table(X))
    if table.ndim != 2 or not table.shape[0]:
        raise ValueError(f"X must be a table of samples × parts, but has shape {table.shape}.")
    positions = covariate_positions(covariates, names, table.shape[1])
    samples = read_samples(table, positions).raised(check_power(power))
    chosen = choose_penalty(penalty, read_tree(tree, names, positions, samples.proportions.shape[1]))
    problem = Task(samples, read_outcome(y, table.shape[0], loss), chosen, tol, max_iter).checked_problem()
    path = problem.solve(problem.grid(alphas, eps))
    warn_unless_converged(path.converged)
    return path
