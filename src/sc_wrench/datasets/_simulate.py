"""The multinomial simulation of Kumar et al. 2018 (supplement, section 2), extended."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._geometric import centred
from ._sequence import sequence

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._anndata.plan import Seed

MAX_ENTRIES = 2**33
MAX_DEPTH = 1e9
ABUNDANCE_SPREAD = 1.8  # the standard deviation of log abundances, about that of droplet data


def simulate(
    n_cells: int = 1000,
    n_genes: int = 2000,
    *,
    groups: int | Sequence[float] = 3,
    changed: float = 0.2,
    up: float = 0.8,
    log2_fold_change: float = 2.0,
    log2_fold_change_sd: float = 0.7,
    distribution: Literal["normal", "uniform"] = "normal",
    depth: float = 3000,
    depth_spread: float = 0.5,
    noise: float = 0.4,
    proportions: np.ndarray | None = None,
    n_spike_ins: int = 0,
    spike_in_share: float = 0.05,
    rng: Seed = 0,
) -> AnnData:
    """Simulate sequencing counts with composition bias.

    The first group is the control. In each other group a random set of genes changes its absolute abundance. Every
    cell multiplies its group's abundances by gamma noise, and its reads are one multinomial draw from the result, so
    genes that rise take reads from all others.

    Parameters
    ----------
    n_cells, n_genes
        The shape, without spike-ins.
    groups
        The number of equal groups, or their relative sizes. Their cells are interleaved.
    changed
        The chance that a gene changes in a group.
    up
        The chance that a change is upward.
    log2_fold_change, log2_fold_change_sd, distribution
        The mean, standard deviation and shape of the size of a change.
    depth, depth_spread
        The median number of reads in a cell, and the standard deviation of its natural logarithm.
    noise
        The coefficient of variation of a gene's abundance between the cells of a group.
    proportions
        The control's abundances, such as the gene totals of real data; they replace `n_genes`. By default log-normal.
    n_spike_ins, spike_in_share
        ERCC spike-ins to add to every cell in the same absolute amount, and their share of a control cell's reads.
    rng
        The seed.

    Returns
    -------
    Counts as float32 CSR, with `obs["group"]`, `obs["true_size_factor"]` and `obs["true_composition_factor"]` (both of
    geometric mean 1), `var["is_spike"]`, `var["true_proportion"]`, and genes × groups in
    `varm["true_log2_fold_change"]`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(100, 500, groups=[3, 1], n_spike_ins=20)
    >>> adata.shape, adata.obs["group"].value_counts().tolist()
    ((100, 520), [75, 25])
    """
    rng = np.random.default_rng(rng)
    for name, number in {"n_cells": n_cells, "n_genes": n_genes, "n_spike_ins": n_spike_ins}.items():
        if not isinstance(number, Integral):
            raise ValueError(f"`{name}` must be a whole number, such as 10_000; got {number!r}.")
    shares = np.ones(max(int(groups), 0)) if isinstance(groups, Integral) else np.asarray(groups)
    if proportions is None:
        proportions = rng.lognormal(0, ABUNDANCE_SPREAD, max(n_genes, 0))
    control = np.asarray(proportions, float).ravel()
    n_genes = len(control)
    requirements = {
        "`n_cells` and `n_genes` must be at least 1": n_cells >= 1 and n_genes >= 1,
        "`groups` must be a positive whole number, or positive sizes": (
            shares.ndim == 1 and shares.dtype.kind in "iuf" and (shares > 0).all() and 0 < shares.sum() < np.inf
        ),
        "`changed` and `up` must lie between 0 and 1": 0 <= changed <= 1 and 0 <= up <= 1,
        "`distribution` must be 'normal' or 'uniform'": distribution in ("normal", "uniform"),
        f"`depth` must lie between 1 and {MAX_DEPTH:.0e}": 1 <= depth <= MAX_DEPTH,
        "`n_spike_ins` cannot be negative": n_spike_ins >= 0,
        "`noise` must lie between 0 and 100": 0 <= noise <= 100,
        "`depth_spread` must lie between 0 and 3": 0 <= depth_spread <= 3,
        "`log2_fold_change` must lie between -50 and 50": abs(log2_fold_change) <= 50,
        "`log2_fold_change_sd` must lie between 0 and 50": 0 <= log2_fold_change_sd <= 50,
        "`proportions` must be finite, not negative and not all 0": (control >= 0).all() and 0 < control.sum() < np.inf,
        "`spike_in_share` must lie strictly between 0 and 1": 0 < spike_in_share < 1,
        f"The matrix could pass {MAX_ENTRIES:,} nonzeros: simulate fewer cells at a time": (
            n_cells * min(depth, n_genes) <= MAX_ENTRIES
        ),
    }
    if unmet := [requirement for requirement, met in requirements.items() if not met]:
        raise ValueError(f"{unmet[0]}.")

    shape = len(shares), n_genes
    spread = rng.standard_normal(shape) if distribution == "normal" else rng.uniform(-(3**0.5), 3**0.5, shape)
    signs = np.where(rng.random(shape) < up, 1, -1) * (rng.random(shape) < changed)
    signs[0] = 0
    log2_changes = np.pad(signs * np.abs(log2_fold_change + log2_fold_change_sd * spread), ((0, 0), (0, n_spike_ins)))
    spike_ins = rng.lognormal(0, ABUNDANCE_SPREAD, n_spike_ins)
    spike_ins *= spike_in_share / (1 - spike_in_share) / (spike_ins.sum() or 1)
    control = np.concatenate([control / control.sum(), spike_ins])

    codes = _interleave(shares, n_cells)
    reads = np.maximum(np.rint(depth * rng.lognormal(0, depth_spread, n_cells)), 1).astype(np.int64)
    counts, endogenous = sequence(control * 2**log2_changes, n_genes, codes, reads, noise, rng)

    names = pd.Index([f"group_{g}" for g in range(len(shares))])
    obs = {
        "group": pd.Categorical.from_codes(codes, names),
        "true_size_factor": centred(reads / (endogenous + spike_ins.sum())),
        "true_composition_factor": centred(1 / endogenous),
    }
    genes = [f"gene_{i}" for i in range(n_genes)] + [f"ERCC-{i + 1:05}" for i in range(n_spike_ins)]
    var = pd.DataFrame({"is_spike": np.arange(len(genes)) >= n_genes, "true_proportion": control}, index=genes)
    adata = AnnData(counts, obs=pd.DataFrame(obs, index=[f"cell_{j}" for j in range(n_cells)]), var=var)
    adata.varm["true_log2_fold_change"] = pd.DataFrame(log2_changes.T, index=adata.var_names, columns=names)
    return adata


def _interleave(shares: np.ndarray, n_cells: int) -> np.ndarray:
    sizes = np.diff(np.rint(np.cumsum(shares) / shares.sum() * n_cells).astype(int), prepend=0)
    place = np.concatenate([np.arange(size) / max(size, 1) for size in sizes])
    return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(place, kind="stable")]
