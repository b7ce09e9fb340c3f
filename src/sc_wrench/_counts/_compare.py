"""What each row of a matrix is, beside the same cell's counts."""

from __future__ import annotations

from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._jit import kernel
from .._threads import in_threads
from ._block import as_float, frozen, wrap_csr
from ._storage import RawRows, is_lazy, reader_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    import scipy.sparse as sp

ROUNDING = np.float32(1 + 1e-5)
HEAD_GENES = 64


class Row(IntEnum):
    """A row's relation to its counts. The first three can be had again from them."""

    SAME = 0
    EMPTY = 1  # no value above zero
    DERIVED = 2  # by normalizing, taking logarithms or scaling
    OTHER = 3
    UNBACKED = 4  # it has values that may be counts, where the counts have none


_SAME, _EMPTY, _DERIVED, _OTHER, _UNBACKED = map(int, Row)
_SAME_GENES = len(Row)  # undecided: fractions in the places of the counts, but in another order


def compare_rows(
    matrix: Any,
    counts: Any,
    *,
    fractional: bool = False,
    gene_divisors: np.ndarray | None = None,
    cell_divisors: Sequence[tuple[np.ndarray, np.ndarray]] = (),
    n_jobs: int | None = None,
) -> np.ndarray:
    """Give every row a `Row`, in one pass over two matrices of one shape and any storage.

    Nothing derives from fractions unless they are `fractional` counts. Scaling without centring is recognized by the
    `gene_divisors` that it used, or by the `cell_divisors` (pairs of size factors and their runs) that came before it.
    """
    if matrix is counts or (is_lazy(matrix) and is_lazy(counts) and matrix.name == counts.name):
        return np.full(matrix.shape[0], Row.SAME, np.int8)
    by_cell = [np.asarray(values, np.float64) for pair in cell_divisors for values in pair]
    compare = partial(_compare_bands, fractional=fractional, gene_divisors=gene_divisors)
    if is_lazy(matrix) or is_lazy(counts):
        from ._dask import map_paired_bands

        return map_paired_bands(compare, matrix, counts, by_cell, n_jobs)
    if isinstance(matrix, np.ndarray) and (head := _centred_head(matrix)) is not None:
        verdicts = compare(head, counts, by_cell, n_jobs=n_jobs)
        if (verdicts == Row.DERIVED).all():
            return verdicts
    return compare(matrix, counts, by_cell, n_jobs=n_jobs)


def _centred_head(matrix: np.ndarray) -> sp.csr_array | None:
    """Cut a dense matrix down to a negative fraction for each row, if its first genes hold one. That settles a row."""
    lowest = np.asarray(matrix[:, :HEAD_GENES]).min(axis=1)
    if not ((lowest < 0) & (lowest != np.floor(lowest))).all():
        return None
    return wrap_csr(np.arange(len(matrix) + 1), np.zeros(len(matrix), np.int32), lowest, matrix.shape[1])


def _compare_bands(
    matrix: Any,
    counts: Any,
    by_cell: Sequence[np.ndarray],
    *,
    fractional: bool,
    gene_divisors: np.ndarray | None,
    n_jobs: int | None = 1,
) -> np.ndarray:
    readers, rows, n_genes = (reader_for(matrix), reader_for(counts)), np.arange(matrix.shape[0]), matrix.shape[1]
    verdicts = np.empty(len(rows), np.int8)

    def judge(pair: Sequence[RawRows], at: slice) -> bool:
        arrays, found = (*_for_kernels(pair[0]), *_for_kernels(pair[1])), verdicts[at]
        _judge_rows(*arrays, fractional, found)
        if gene_divisors is not None and (found == _SAME_GENES).any():
            _settle_unscaled(*arrays, gene_divisors.astype(arrays[2].dtype), np.fmax.reduce(arrays[2]), found)
        for size, run in zip(by_cell[::2], by_cell[1::2], strict=True):
            if (found == _SAME_GENES).any():
                _settle_along_genes(*arrays, size[at], run[at], n_genes, found)
        return bool(found.max() <= Row.DERIVED)

    def compare_block(ends: tuple[int, int]) -> None:
        at = slice(*ends)
        pair = [reader.read(rows[at]) for reader in readers]
        if not judge(pair, at):
            judge([_tidied(raw, n_genes) for raw in pair], at)

    edges = max((reader.blocks(rows) for reader in readers), key=len)
    list(in_threads(compare_block, list(pairwise(edges)), n_jobs))
    return np.where(verdicts == _SAME_GENES, np.int8(Row.OTHER), verdicts)


def _for_kernels(raw: RawRows) -> RawRows:
    indptr, indices, data = raw
    genes = indices.astype(np.int32, copy=False).view(np.uint32)
    indptr, genes, data = frozen(indptr.astype(np.int64), genes, as_float(data))
    return indptr, genes, data


def _tidied(raw: RawRows, n_genes: int) -> RawRows:
    """Sort and merge the genes, and drop zeros and the NaN with which `anndata.concat` fills gaps."""
    indptr, indices, data = raw
    values = as_float(data)
    rows = wrap_csr(indptr.copy(), indices.copy(), np.where(np.isnan(values), 0, values), n_genes)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows.indptr, rows.indices, rows.data


@kernel
def _judge_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    count_indptr: np.ndarray,
    count_indices: np.ndarray,
    count_data: np.ndarray,
    fractional: bool,
    verdicts: np.ndarray,
) -> None:
    for row in range(len(verdicts)):
        own, theirs = slice(indptr[row], indptr[row + 1]), slice(count_indptr[row], count_indptr[row + 1])
        values, counts = data[own], count_data[theirs]
        aligned = _equal(indices[own], count_indices[theirs])
        if aligned and _equal(values, counts):
            verdict = _SAME
        elif not len(values):
            verdict = _EMPTY
        elif not len(counts):
            verdict = _EMPTY if _none_positive(values) else _OTHER if _any_negative(values) else _UNBACKED
        elif _whole(values):  # may be counts, so nothing less than a multiple will do
            verdict = _DERIVED if aligned and _whole(counts) and _multiple_or_flat(values, counts) else _OTHER
        elif not _countable(counts, fractional):
            verdict = _OTHER
        elif aligned and _follows(values[:HEAD_GENES], counts[:HEAD_GENES]) and _follows(values, counts):
            verdict = _DERIVED
        else:
            verdict = _DERIVED if _any_negative(values) else _SAME_GENES if aligned else _OTHER
        verdicts[row] = verdict


@kernel
def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    if len(a) != len(b) or (len(a) and a[0] != b[0]):
        return False
    differ = np.uint32(0)
    for k in range(len(a)):
        differ |= np.uint32(a[k] != b[k])
    return differ == 0


@kernel
def _whole(values: np.ndarray) -> bool:
    for value in values:  # noqa: SIM110
        if abs(value - np.floor(value)) > 0:
            return False
    return True


@kernel
def _any_negative(values: np.ndarray) -> bool:
    found = np.uint32(0)
    for k in range(len(values)):
        found |= np.uint32(values[k] < 0)
    return found != 0


@kernel
def _none_positive(values: np.ndarray) -> bool:
    return not (values > 0).any()


@kernel
def _multiple_or_flat(values: np.ndarray, counts: np.ndarray) -> bool:
    if not (counts > 0).all():
        return False
    return bool((values == values[0]).all() or (values / counts == values[0] / counts[0]).all())


@kernel
def _countable(counts: np.ndarray, fractional: bool) -> bool:
    faults = np.uint32(0)
    for k in range(len(counts)):
        faults |= np.uint32((not counts[k] > 0) | ((not fractional) & (counts[k] != np.floor(counts[k]))))
    return faults == 0


@kernel
def _follows(values: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether, from each gene to the next, the values rise and fall only where the counts do."""
    faults = np.uint32(0)
    next_values, next_counts = values[1:], counts[1:]
    for k in range(len(next_values)):
        a, b, count_a, count_b = values[k], next_values[k], counts[k], next_counts[k]
        faults |= np.uint32(((a > b * ROUNDING) & (count_a <= count_b)) | ((b > a * ROUNDING) & (count_b <= count_a)))
    return faults == 0


@kernel
def _settle_unscaled(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    count_indptr: np.ndarray,
    count_indices: np.ndarray,
    count_data: np.ndarray,
    gene_divisors: np.ndarray,
    highest: float,
    verdicts: np.ndarray,
) -> None:
    """Undo the scaling of genes. The highest values may have been clipped, and are passed over."""
    last_gene = np.uint32(len(gene_divisors) - 1)
    for row in np.flatnonzero(verdicts == _SAME_GENES):
        genes, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        unscaled = np.empty_like(values)
        for k in range(len(values)):
            unscaled[k] = values[k] * gene_divisors[min(genes[k], last_gene)] if values[k] < highest else np.nan
        if _follows(unscaled, count_data[count_indptr[row] : count_indptr[row + 1]]):
            verdicts[row] = _DERIVED


@kernel
def _settle_along_genes(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    count_indptr: np.ndarray,
    count_indices: np.ndarray,
    count_data: np.ndarray,
    size: np.ndarray,
    run: np.ndarray,
    n_genes: int,
    verdicts: np.ndarray,
) -> None:
    """From one cell of a run to the next, a gene's values must rise and fall only where its normalized counts do."""
    rows = np.flatnonzero((verdicts == _SAME_GENES) & (size > 0))
    last = np.full((n_genes, 3), np.nan)
    compared, faulty = np.zeros(len(verdicts), np.bool_), np.zeros(len(verdicts), np.bool_)
    for order in (rows, rows[::-1].copy()):
        last[:] = np.nan
        for row in order:
            shift = count_indptr[row] - indptr[row]
            for k in range(indptr[row], indptr[row + 1]):
                gene = min(int(indices[k]), n_genes - 1)
                a, normalized_a = data[k], count_data[k + shift] / size[row]
                b, normalized_b = last[gene, 0], last[gene, 1]
                if last[gene, 2] == run[row]:
                    compared[row] = True
                    faulty[row] |= (a > b * ROUNDING) & (normalized_a <= normalized_b)
                    faulty[row] |= (b > a * ROUNDING) & (normalized_b <= normalized_a)
                last[gene, 0], last[gene, 1], last[gene, 2] = a, normalized_a, run[row]
    verdicts[compared & ~faulty] = _DERIVED
