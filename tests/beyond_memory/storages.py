"""The same counts in every storage that is not plain memory."""

import anndata as ad
import dask.array as da
import h5py
import numpy as np
import scipy.sparse as sp
import zarr

import sc_wrench as sw


def simulate(n_cells, n_genes=120):
    """Three groups and spike-ins, with a stretch of empty cells."""
    adata = sw.datasets.simulate(n_cells, n_genes, depth=3000, n_spike_ins=8, rng=3)
    adata.X = sp.csr_matrix(adata.X.multiply(~np.isin(np.arange(n_cells), range(7, 12))[:, None]))
    adata.X.eliminate_zeros()
    return around(adata.X, adata)


def around(matrix, adata):
    return ad.AnnData(matrix, adata.obs[["group"]].copy(), adata.var[[]].copy())


def uneven(length, split):
    return (7, 0, 5, 1, length // 3, length - 13 - length // 3, 0) if split else (length,)


def chunked(adata, kind, split_genes=False):
    """Uneven chunks, some without cells or genes, and one of empty cells."""
    dense = da.from_array(adata.X.toarray(), chunks=(uneven(adata.n_obs, True), uneven(adata.n_vars, split_genes)))
    if kind is not np.array:
        dense = dense.map_blocks(kind, meta=kind((0, 0), dtype=dense.dtype))
    return around(dense, adata)


def write(adata, path, kind=sp.csr_matrix, **dataset_kwargs):
    stored = around(adata.X.toarray() if kind is np.array else kind(adata.X), adata)
    if path.suffix == ".h5ad":
        with h5py.File(path, "w") as file:
            ad.io.write_elem(file, "/", stored)
            ad.io.write_elem(file, "X", stored.X, dataset_kwargs=dataset_kwargs)
        return path
    stored.write_zarr(path)
    if dataset_kwargs:
        ad.io.write_elem(zarr.open_group(path, use_consolidated=False), "X", stored.X, dataset_kwargs=dataset_kwargs)
        zarr.consolidate_metadata(path)
    return path


def backed(path):
    if path.suffix == ".h5ad":
        return ad.read_h5ad(path, backed="r")
    store = zarr.open_group(path, mode="r")
    matrix = store["X"] if isinstance(store["X"], zarr.Array) else ad.io.sparse_dataset(store["X"])
    return ad.AnnData(matrix, ad.io.read_elem(store["obs"]), ad.io.read_elem(store["var"]))


def lazy(path):
    return ad.experimental.read_lazy(path)


def wide_indices(matrix):
    wide = sp.csr_array(matrix, dtype=np.int64)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    return wide


KINDS = {"csr": sp.csr_matrix, "csc": sp.csc_matrix, "dense": np.array, "int64": wide_indices}
ON_DISK = [f"{how}-{suffix}-{kind}" for how in ("backed", "lazy") for suffix in ("h5ad", "zarr") for kind in KINDS]
CHUNKS = {"csr": sp.csr_matrix, "csr_array": sp.csr_array, "csc": sp.csc_matrix, "dense": np.array}
ON_DASK = [f"dask-{cut}-{kind}" for cut in ("rows", "tiles") for kind in CHUNKS]


def stored_as(name, adata, folder):
    how, layout, kind = name.split("-")
    if how == "dask":
        return chunked(adata, CHUNKS[kind], layout == "tiles")
    path = folder / f"{kind}.{layout}"
    if not path.exists():
        write(adata, path, KINDS[kind])
    return backed(path) if how == "backed" else lazy(path)


def factors(adata, *args, **kwargs):
    sw.pp.size_factors(adata, *args, **kwargs)
    return np.asarray(adata.obs["wrench_size_factor"])


def contents(path):
    return {file: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def state(adata):
    return list(adata.obs.columns), list(adata.var.columns), list(adata.uns), list(adata.layers)
