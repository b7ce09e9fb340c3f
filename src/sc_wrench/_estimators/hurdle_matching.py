"""Regressions over matchings of cells to genes (Kumar et al. 2018, supplement, section 8.2 and figure 17).

Each cell that is matched to a gene gives one equation: its log ratio in that gene is its own log composition factor,
less the mean of those of the gene's other cells. Each cell also votes for its median log ratio.
"""

from __future__ import annotations

from functools import partial
from numbers import Integral

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.sparse.linalg import LinearOperator, cg

from .._counts import Counts, detected_genes
from .._jit import kernel
from .._labels import Groups
from .._threads import in_threads
from ._estimate import Estimate, UnsuitableDataError, on_filled_cells
from .published import LeaveOneOut

METHOD = "hurdle_matching"
MAX_NONZEROS = 2**26
MAX_MATCHINGS = 1000
N_CANDIDATES = 32
SOLVER_TOLERANCE = 1e-4  # of a solution's log factors, far below the scatter between matchings


@on_filled_cells
def estimate(counts: Counts, groups: Groups, rng: np.random.Generator, *, n_matchings: int = 200) -> Estimate:
    """Take each cell's median over the solutions for random matchings."""
    if not (isinstance(n_matchings, Integral) and 1 <= n_matchings <= MAX_MATCHINGS):
        raise ValueError(f"`n_matchings` must be a whole number from 1 to {MAX_MATCHINGS:,}; got {n_matchings!r}.")
    if (n_nonzeros := int(detected_genes(counts).sum())) > MAX_NONZEROS:
        raise UnsuitableDataError(
            f"Method {METHOD!r} takes at most {MAX_NONZEROS:,} nonzero counts, and these have {n_nonzeros:,}. Use "
            "`method='robust'`, or `method='hurdle_median'`, which it refines."
        )
    of_counts, model = LeaveOneOut.fit(counts, groups, METHOD)
    counts, log_depth = counts.load(), model.moments.log_depth
    votes = of_counts.log_medians(counts, log_depth, METHOD)

    block = counts.block(np.arange(counts.n_cells))
    matrix = block.to_scipy(counts.n_genes)
    cells, genes = _order_by_content(matrix, block.depth)
    ratios = sp.csr_array((of_counts.ratios(block, log_depth), matrix.indices, matrix.indptr), shape=matrix.shape)
    ratios = ratios[cells][:, genes]
    ratios.eliminate_zeros()
    by_gene = ratios.tocsc()
    solve = partial(_solve_a_matching, by_gene.tocsr(), by_gene, votes[cells])
    seeds = rng.integers(2**63, size=n_matchings).tolist()
    log_composition = np.empty(counts.n_cells)
    log_composition[cells] = np.median(list(in_threads(solve, seeds, counts.n_jobs)), axis=0)
    return Estimate(block.depth * np.exp(log_composition), per_gene=model.per_gene)


def _order_by_content(matrix: sp.csr_array, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort cells and genes by sums that are exact for integers, so that a seed draws alike in any order of input."""
    totals = np.ones(len(depth)) @ matrix
    return np.lexsort((matrix @ totals, depth)), np.lexsort((depth @ matrix, totals))


def _solve_a_matching(by_cell: sp.csr_array, by_gene: sp.csc_array, votes: np.ndarray, seed: int) -> np.ndarray:
    cells, genes, ratios = _draw_matching(by_cell, np.random.default_rng(seed))
    edges = by_gene.indptr[genes].astype(np.int64), by_gene.indptr[genes + 1].astype(np.int64)
    # The adjustment for zeros raises all positive ratios by a constant that the equations could only fit by bending.
    log_ratios = np.log(ratios) - np.log(ratios).mean()
    members, n_cells = by_gene.indices.astype(np.int32, copy=False).view(np.uint32), len(votes)
    gradient = partial(_gradient, cells, *edges, members)
    # The normal equations of |A x − log_ratios|² + |x − votes|².
    system = LinearOperator((n_cells, n_cells), lambda x: x + gradient(x, np.zeros(len(cells))), dtype=float)
    target = votes - gradient(np.zeros(n_cells), log_ratios)
    return cg(system, target, votes, rtol=0, atol=SOLVER_TOLERANCE * np.sqrt(n_cells), maxiter=2 * n_cells)[0]


def _draw_matching(ratios: sp.csr_array, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match as many cells as can be to genes of their own, each among a few of its genes drawn at random."""
    n_cells = ratios.shape[0]
    cells = rng.permutation(n_cells)
    offsets = rng.random((n_cells, N_CANDIDATES)) * np.diff(ratios.indptr)[cells, None]
    entries = ratios.indptr[cells, None] + offsets.astype(np.int64)
    candidates = ratios.indices[entries].astype(np.int32, copy=False)
    edges = np.ones(entries.size, bool), candidates.ravel(), np.arange(n_cells + 1, dtype=np.int32) * N_CANDIDATES
    genes = maximum_bipartite_matching(sp.csr_array(edges, shape=ratios.shape), perm_type="column")
    matched = np.flatnonzero(genes >= 0)
    chosen = entries[matched, (candidates[matched] == genes[matched, None]).argmax(axis=1)]
    return cells[matched], genes[matched], ratios.data[chosen]


@kernel
def _gradient(
    cells: np.ndarray, starts: np.ndarray, stops: np.ndarray, members: np.ndarray, x: np.ndarray, response: np.ndarray
) -> np.ndarray:
    """Return Aᵀ(A x − response). An equation's gene is detected in the cells `members[start:stop]`, its own too."""
    total = np.zeros(len(x))
    for equation in range(len(cells)):
        cell, detecting = cells[equation], members[starts[equation] : stops[equation]]
        share = 1 / (len(detecting) - 1)
        of_all = 0.0
        for k in range(len(detecting)):
            of_all += x[detecting[k]]
        misfit = x[cell] - (of_all - x[cell]) * share - response[equation]
        total[cell] += misfit * (1 + share)
        for k in range(len(detecting)):
            total[detecting[k]] -= misfit * share
    return total
