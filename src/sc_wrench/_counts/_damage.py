"""Stores that have lost data. HDF5 and zarr both read what is gone as zeros, so the stores themselves are asked."""

from __future__ import annotations

import asyncio
import gc
import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pickle import PickleError
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import zarr
from anndata.abc import CSCDataset, CSRDataset
from zarr.core.sync import sync

from .._report import counted, warn
from ._block import CorruptMatrixError

if TYPE_CHECKING:
    from collections.abc import Iterator

REPAIR = "Copy or write the store again, and reopen it."
REQUESTS_AT_ONCE = 64
PROGRAM_ERRORS = AssertionError, AttributeError, ImportError, NameError, NotImplementedError, PickleError, TypeError


class Stores:
    """The HDF5 files and zarr arrays that a matrix is read from. Making one checks them."""

    def __init__(self, matrix: Any) -> None:
        self._files: list[h5py.File | Path] = []
        self._sparse_arrays: list[Any] = []
        with reading():
            for source in _ingredients(matrix):
                self._add(source)
        self.check()

    def _add(self, source: Any) -> None:
        sparse = isinstance(source, CSRDataset | CSCDataset)
        source = source.group if sparse else source
        if isinstance(source, h5py.HLObject):
            self._files.append(source.file)
        elif isinstance(source, Path) and source.is_file() and h5py.is_hdf5(source):
            self._files.append(source)
        elif sparse:
            self._sparse_arrays += [source[name] for name in ("data", "indices", "indptr")]
        elif isinstance(source, zarr.Array) and (absent := _absent_chunks(source)):
            warn(
                f"{absent} Zarr leaves out chunks that hold only zeros, so these count as zeros. If the store was cut "
                "short instead, the factors are wrong: compare it with its source."
            )

    def check(self) -> None:
        """Refuse a truncated file, or a sparse matrix that lacks a chunk."""
        for file in self._files:
            if isinstance(file, Path):
                with reading(), h5py.File(file) as opened:
                    _check_length(opened)
            else:
                _check_length(file)
        for array in self._sparse_arrays:
            if absent := _absent_chunks(array):
                raise UnreadableError(
                    f"The store is incomplete. {absent} {REPAIR} If those chunks held only stored zeros, call "
                    "`eliminate_zeros()` on the matrix before you write it."
                )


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


def _ingredients(matrix: Any) -> Iterator[Any]:
    """Yield the matrix itself or, for a Dask array, every object that its graph was built from."""
    waiting, seen = [getattr(matrix, "dask", matrix)], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, int | str) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict | list | tuple | partial) or type(item).__module__.startswith("dask."):
            waiting += gc.get_referents(item)
        else:
            yield item


def _check_length(file: h5py.File) -> None:
    """HDF5 refuses to open a truncated file, but does not notice a cut in one that this process has open."""
    if file.driver == "sec2" and file.mode == "r":
        length, expected = os.fstat(file.id.get_vfd_handle()).st_size, file.id.get_filesize()
        if length < expected:
            raise UnreadableError(
                f"The file {file.filename!r} is truncated: it has {length:,} of its {expected:,} bytes. {REPAIR}"
            )


def _absent_chunks(array: Any) -> str:
    """Describe the chunks that a zarr array's store does not hold, if any. Not every store can be listed."""
    grid = [-(-length // step) for length, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    keys = [array.metadata.encode_chunk_key(position) for position in np.ndindex(*grid)]

    async def look_up(batch: list[str]) -> list[bool]:
        return await asyncio.gather(*((array.store_path / key).exists() for key in batch))

    found: list[bool] = []
    for first in range(0, len(keys), REQUESTS_AT_ONCE):
        found += sync(look_up(keys[first : first + REQUESTS_AT_ONCE]))
    if all(found):
        return ""
    return f"{array.store_path} lacks {counted(found.count(False), 'chunk')}, such as {keys[found.index(False)]!r}."
