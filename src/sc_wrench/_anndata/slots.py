"""The matrices of an AnnData, addressed as "X" or "layers/<name>"."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._counts import is_lazy, is_on_disk, reading
from .._report import some

if TYPE_CHECKING:
    from anndata import AnnData

X = "X"
PEEKED_ROWS = 64
COMPARED_ENTRIES = 2**25


def of_layer(layer: str | None) -> str:
    """Address a layer, or X for None."""
    return X if layer is None else f"layers/{layer}"


def layer_of(slot: str) -> str | None:
    """Invert `of_layer`."""
    return None if slot == X else slot.removeprefix("layers/")


def describe(slot: str) -> str:
    """Write a slot as users do."""
    return "`adata.X`" if slot == X else f"`adata.layers[{layer_of(slot)!r}]`"


def layer_names(adata: AnnData) -> list[str]:
    """List the layers, without the None under which newer anndata keeps X."""
    return [name for name in adata.layers if name is not None]


def get(adata: AnnData, slot: str) -> Any:
    """Return the matrix, or None if there is none."""
    with reading():  # a backed AnnData looks X up in its file
        return adata.X if slot == X else adata.layers.get(layer_of(slot))


def put(adata: AnnData, slot: str, matrix: Any) -> None:
    """Point a slot at a matrix, leaving the buffers that were there as they are."""
    if slot == X:
        adata.X = matrix
    else:
        adata.layers[layer_of(slot)] = matrix


def peek(matrix: Any) -> np.ndarray:
    """Read the nonzero values of a few rows."""
    return _as_csr(matrix[_peeked_rows(matrix)]).data


def looks_like_counts(matrix: Any) -> bool:
    """Tell from a few rows whether the values are whole and not negative."""
    values = peek(matrix)
    return bool(np.all((values >= 0) & (values == np.floor(values)) & np.isfinite(values)))


def advise(adata: AnnData, tried: str) -> str:
    """Say where else the counts may be."""
    others = [name for name in layer_names(adata) if of_layer(name) != tried and looks_like_counts(adata.layers[name])]
    if others:
        return f"Choose the raw counts with `layer=`; these layers hold counts: {some(others)}."
    if tried != X and adata.X is not None and looks_like_counts(adata.X):
        return "`adata.X` holds counts: leave `layer=` out."
    return "Put the raw counts in a layer and pass it as `layer=`; no layer holds counts now."


def same_values(a: Any, b: Any) -> bool:
    """Compare two matrices of one shape exactly, whatever their storage, a band of rows at a time."""
    if a is b or (is_lazy(a) and is_lazy(b) and a.name == b.name):
        return True
    if sp.issparse(a) and sp.issparse(b):
        arrays = ("indptr", "data", "indices")
        return (a.format == b.format and all(np.array_equal(getattr(a, n), getattr(b, n)) for n in arrays)) or (
            (a != b).nnz == 0
        )
    if is_lazy(a) and is_lazy(b) and a.chunks == b.chunks:
        verdicts = a.map_blocks(_same_chunks, b, chunks=(1, 1), meta=np.empty((0, 0), bool))
        return bool(verdicts[0, 0].compute() and verdicts.all().compute())  # most that differ do so from the start
    step = COMPARED_ENTRIES // max(a.shape[1], 1) + 1
    return all((_as_csr(a[at : at + step]) != _as_csr(b[at : at + step])).nnz == 0 for at in range(0, a.shape[0], step))


def derives(matrix: Any, counts: Any) -> bool:
    """Tell from a few rows whether each row is an increasing function of its counts, as after scaling or log1p."""
    rows = _peeked_rows(matrix, counts)
    values, originals = _as_csr(matrix[rows]), _as_csr(counts[rows])
    if not (np.array_equal(values.indptr, originals.indptr) and np.array_equal(values.indices, originals.indices)):
        return False
    cell = originals.tocoo().row
    order = np.lexsort((originals.data, cell))
    alike = np.sign(np.diff(values.data[order])) == np.sign(np.diff(originals.data[order]))
    return bool(alike[np.diff(cell) == 0].all())


def _same_chunks(a: Any, b: Any) -> np.ndarray:
    return np.array([[same_values(a, b)]])


def _peeked_rows(*matrices: Any) -> slice:
    """Rows from all over matrices in memory, else the first."""
    if any(is_lazy(matrix) or is_on_disk(matrix) for matrix in matrices):
        return slice(PEEKED_ROWS)
    return slice(None, None, matrices[0].shape[0] // PEEKED_ROWS + 1)


def _as_csr(rows: Any) -> sp.csr_array:
    canonical = sp.csr_array((rows.compute() if is_lazy(rows) else rows).astype(np.float64))
    canonical.sum_duplicates()
    canonical.eliminate_zeros()
    return canonical
