"""Correlation and Bland–Altman plots of factors against one another or against a measurement."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from .._anndata.matrices.source import check_anndata
from .._anndata.stored.results import Result
from .._diagnostics.trend import correlation, limit_of_agreement
from .._geometric import centred
from .._labels import numbers
from .._report import some, warn
from ._axes import GREY, INK, SMALL, baseline, label, log_scale, note, shortened, signed, span
from ._canvas import PALETTE, finish, wrapped_panels
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

MIN_CELLS = 3


def agreement(
    adata: AnnData,
    methods: str | Sequence[str] | None = None,
    *,
    against: str | None = None,
    invert: bool = False,
    factor: Literal["composition", "size"] = "composition",
    key: str = "wrench_compare_methods",
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Plot how well factors agree with another method's or with a measurement.

    Each method gets a correlation plot, and under it a Bland–Altman plot of the ratio against the geometric mean, with
    the 95% limits of agreement. Factors have no unit, so both sides are scaled to a geometric mean of 1 over the cells
    that have both. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.compare_methods`, unless only columns of `obs` are named.
    methods
        Methods that were compared, or columns of `obs`. By default all methods that gave factors.
    against
        A method or a measured column of `obs`, whose missing values are left out. By default the first method.
    invert
        Compare with the inverse of `against`. A composition factor goes with the inverse of the total load, such as
        cells per millilitre.
    factor
        Which factors of the methods to take. Spike-in totals compare with `"size"`.
    key
        The `key_added` of :func:`sc_wrench.tl.compare_methods`.
    ax
        Two rows of axes to draw on, with a column for each method.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The axes of the correlation plots and then those of the Bland–Altman plots, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.compare_methods(adata, "group", methods=["robust", "poscounts"])
    >>> axes = sw.pl.agreement(adata, against="true_composition_factor", show=False)
    """
    check_anndata(adata)
    if factor not in ("composition", "size"):
        raise ValueError(f"`factor` must be 'composition' or 'size'; got {factor!r}.")
    against, reference, compared = _choose(adata, methods, against, factor, key)
    pairs = {name: _paired(1 / reference if invert else reference, y, against, name) for name, y in compared.items()}
    limits = span(*(side for pair in pairs.values() for side in pair))
    margins = {name: np.exp(limit_of_agreement(np.log(x), np.log(y))) for name, (x, y) in pairs.items()}
    ratio_limits = span(*(y / x for x, y in pairs.values()), max(margins.values()), 1 / max(margins.values()))
    against = f"1 / {shortened(against)}" if invert else shortened(against)

    axes = wrapped_panels(ax, len(pairs), (3.6 if len(pairs) < 3 else 3.1, 2.7), deep=2, footer=0)
    for upper, lower, (name, (x, y)) in zip(axes, axes[len(pairs) :], pairs.items(), strict=False):
        what = "Value" if name in adata.obs.columns else f"{factor.capitalize()} factor"
        label(upper, f"{against} (fold)", f"{what} (fold)", shortened(name))
        agreed = f"r = {signed(correlation(np.log(x), np.log(y)))}\nn = {len(x):,}"
        upper.text(0.03, 0.98, agreed, transform=upper.transAxes, va="top", fontsize=SMALL, color=INK)
        log_scale(upper, "x", limits)
        log_scale(upper, "y", limits)
        upper.plot(limits, limits, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)), zorder=0.5)
        cloud(upper, x, y, PALETTE[0])

        label(lower, "Geometric mean of the two (fold)", "Ratio of the two (fold)")
        note(lower, f"95% limits: {1 / margins[name]:.2f} to {margins[name]:.2f}")
        log_scale(lower, "x", span(np.sqrt(x * y)))
        log_scale(lower, "y", ratio_limits)
        baseline(lower, 1)
        for limit in (1 / margins[name], margins[name]):
            lower.axhline(limit, color=INK, linewidth=0.9)
        cloud(lower, np.sqrt(x * y), y / x, PALETTE[0])
    return finish(axes, show)


def _choose(
    adata: AnnData, methods: str | Sequence[str] | None, against: str | None, factor: str, key: str
) -> tuple[str, np.ndarray, dict[str, np.ndarray]]:
    """Return the reference's name and values, and the values to compare with it."""
    names = [methods] if isinstance(methods, str) else [] if methods is None else list(methods)
    factors, refusals = {}, {}
    if key in adata.uns or not names or not all(name in adata.obs.columns for name in (*names, against)):
        summary, cells = Result("compare_methods", key).read(adata, needs="depth")
        suffix, refusals = f"_{factor}_factor", summary["refusals"]
        factors = {name.removesuffix(suffix): cells[name].to_numpy() for name in cells if name.endswith(suffix)}

    def values(name: str) -> np.ndarray:
        method = str(name).lower()
        if name in adata.obs.columns and name in factors:
            raise ValueError(f"{name!r} is both a method and a column of `adata.obs`. Rename the column.")
        if name in adata.obs.columns:
            return _measured(adata, name)
        if method in refusals:
            raise ValueError(f"Method {method!r} gave no factors to plot. {refusals[method]}")
        if method not in factors:
            raise KeyError(
                f"{name!r} is neither a column of `adata.obs` nor one of the methods compared: "
                f"{some(list(factors), 20)}. Add a method with `sw.tl.compare_methods(adata, methods=[...])`."
            )
        return factors[method]

    against = against or next((name for name in factors if name not in names), next(iter(factors), ""))
    names = [name for name in names or factors if name != against and name != against.lower()]
    if not names:
        raise ValueError(
            "Agreement takes two sets of factors. Compare more methods, or name a measurement in `against`."
        )
    return against, values(against), {name: values(name) for name in names}


def _measured(adata: AnnData, name: str) -> np.ndarray:
    values = numbers(adata.obs, name)
    if (unusable := (values <= 0) | np.isinf(values)).any():
        warn(
            f"`obs[{name!r}]` is not a positive number in {unusable.sum():,} of its rows "
            f"({some(adata.obs_names[unusable])}), which a logarithmic scale leaves out."
        )
    return np.where(unusable, np.nan, values)


def _paired(x: np.ndarray, y: np.ndarray, *names: str) -> tuple[np.ndarray, np.ndarray]:
    both = np.isfinite(x + y)
    if both.sum() < MIN_CELLS:
        raise ValueError(f"Fewer than {MIN_CELLS} cells or samples have a positive value in both of {some(names)}.")
    return centred(x[both]), centred(y[both])
