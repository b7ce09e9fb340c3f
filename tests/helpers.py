import anndata as ad
import numpy as np
import scipy.sparse as sp

import sc_wrench as sw


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.array(matrix)


def factors(counts, labels=None, **options):
    """Size factors of a bare matrix."""
    adata = ad.AnnData(counts)
    if labels is not None:
        adata.obs["label"] = np.asarray(labels)
    sw.pp.size_factors(adata, None if labels is None else "label", **options)
    return adata.obs["wrench_size_factor"].to_numpy()


def error(estimate, truth):
    """The root mean square of log2(estimate / truth), apart from one constant."""
    return float(np.log2(np.asarray(estimate) / np.asarray(truth)).std())


def state(adata):
    """All that a failed call must leave alone, in a form that `==` compares."""
    matrices = {"X": adata.X, **{name: layer for name, layer in adata.layers.items() if name is not None}}
    contents = {name: None if matrix is None else dense(matrix).tobytes() for name, matrix in matrices.items()}
    return contents, adata.obs.to_csv(), adata.var.to_csv(), repr(dict(adata.uns)), adata.is_view
