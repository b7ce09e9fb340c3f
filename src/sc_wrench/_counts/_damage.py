"""Stores that have lost data. HDF5 and zarr both read what is gone as zeros, and raise nothing."""

from __future__ import annotations

import math
import os
from contextlib import contextmanager
from pickle import PickleError
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import scipy.sparse as sp
import zarr
from anndata.abc import CSCDataset, CSRDataset

from .._report import counted, warn
from ._block import CorruptMatrixError

if TYPE_CHECKING:
    from collections.abc import Iterator

REPAIR = "Copy or write the store again, and reopen it."
UNLESS_ZEROS = "If the matrix really stores that many zeros, call `eliminate_zeros()` on it before you write it."
BLANK_RUN = 2**13  # entries; the chunks that zarr chooses for a large array are several times as long
MIN_LOST_CELLS = 8
PROGRAM_ERRORS = AssertionError, AttributeError, ImportError, NameError, NotImplementedError, PickleError, TypeError


class UnreadableError(OSError):
    """Counts that could not be fetched."""


@contextmanager
def reading(advice: str = f"The file may be closed, truncated or damaged. {REPAIR}") -> Iterator[None]:
    """Explain whatever a storage library raises: each codec has errors of its own. A program's faults pass."""
    try:
        yield
    except (UnreadableError, CorruptMatrixError, MemoryError, Warning, *PROGRAM_ERRORS):
        raise
    except Exception as error:
        raise UnreadableError(f"The counts could not be read ({type(error).__name__}: {error}). {advice}") from error


def check_store(matrix: Any) -> None:
    """Refuse a backed matrix whose file is truncated, or which is sparse and lacks a chunk. Others pass."""
    sparse = isinstance(matrix, CSRDataset | CSCDataset)
    source = matrix.group if sparse else matrix
    with reading():
        if isinstance(source, h5py.HLObject):
            _check_length(source.file)
        elif sparse:
            for name in ("data", "indices", "indptr"):
                if absent := _absent_chunks(source[name]):
                    raise UnreadableError(f"The store is incomplete. {absent} {REPAIR} {UNLESS_ZEROS}")


def warn_of_absent_chunks(matrix: Any) -> None:
    """Point out the gaps of a dense zarr array, or of those that a Dask array wraps. They may well be whole."""
    names = matrix.dask.dependencies if hasattr(matrix, "dask") else ()
    sources = [matrix, *(matrix.dask.get(name) for name in names if name.startswith("original-"))]
    if absent := " ".join(filter(None, (_absent_chunks(array) for array in sources if isinstance(array, zarr.Array)))):
        warn(
            f"{absent} Zarr leaves out chunks that hold only zeros, so these count as zeros. If the store was cut "
            "short instead, the factors are wrong: compare it with its source."
        )


def describe_gap(empty: np.ndarray, names: Any) -> str:
    """Name the longest run of empty cells, if it is long enough to be a lost chunk."""
    starts, stops = np.flatnonzero(np.diff(empty, prepend=False, append=False)).reshape(-1, 2).T
    start, stop = max(zip(starts, stops, strict=True), key=lambda run: run[1] - run[0], default=(0, 0))
    if stop - start < MIN_LOST_CELLS:
        return ""
    return (
        f"The {stop - start:,} from {str(names[start])!r} to {str(names[stop - 1])!r} are consecutive, as when a store "
        "has lost a chunk: compare it with its source."
    )


def check_chunk(chunk: Any) -> None:
    """Refuse a sparse Dask chunk that bears the marks of lost data. Dask does not tell which store it came from."""
    if not (sp.issparse(chunk) and chunk.format in ("csr", "csc")):
        return
    width = chunk.shape[chunk.format == "csr"]
    if _has_blank_run(chunk.data):
        found = f"{BLANK_RUN:,} stored values in a row are zero. {REPAIR} {UNLESS_ZEROS}"
    elif _has_blank_run(chunk.indices) and not chunk.has_canonical_format:
        found = f"{BLANK_RUN:,} of its `indices` in a row are zero. {REPAIR}"
    elif (chunk.indptr[1:] - chunk.indptr[:-1] > 2 * width + BLANK_RUN).any():
        found = f"its `indptr` gives one cell or gene the entries of many. {REPAIR}"
    else:
        return
    raise UnreadableError(f"The store seems incomplete or truncated: {found}")


def _has_blank_run(values: np.ndarray) -> bool:
    runs = values[: len(values) - len(values) % BLANK_RUN].reshape(-1, BLANK_RUN)
    return not runs[runs[:, 0] == 0].any(axis=1).all()


def _check_length(file: h5py.File) -> None:
    """HDF5 refuses to open a truncated file, but does not notice a cut in one that this process has open."""
    if file.driver == "sec2" and file.mode == "r":
        length, expected = os.fstat(file.id.get_vfd_handle()).st_size, file.id.get_filesize()
        if length < expected:
            raise UnreadableError(
                f"The file {file.filename!r} is truncated: it has {length:,} of its {expected:,} bytes. {REPAIR}"
            )


def _absent_chunks(array: Any) -> str:
    """Describe the chunks or shards that a zarr array's store does not hold, if any."""
    if not array.store.supports_listing:
        return ""
    stored_shape = array.shards or array.chunks
    expected = math.prod(-(-length // step) for length, step in zip(array.shape, stored_shape, strict=True))
    try:
        with reading():
            found = array.nchunks_initialized * math.prod(array.chunks) // math.prod(stored_shape)
            # A web server without an index lists nothing, not even the array's metadata.
            if found >= expected or not (found or array.nbytes_stored()):
                return ""
    except UnreadableError:  # many a store may be read but not listed
        return ""
    return (
        f"{array.store_path} lacks {counted(expected - found, 'shard' if array.shards else 'chunk')} of {expected:,}."
    )
