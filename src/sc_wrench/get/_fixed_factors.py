"""PyDESeq2's data set, with its own estimate of size factors switched off. Imported only on use."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydeseq2.dds import DeseqDataSet


class FixedFactorsDataSet(DeseqDataSet):
    """A `DeseqDataSet` that keeps `obs["size_factors"]`, which `deseq2()` and `vst()` would otherwise overwrite."""

    def fit_size_factors(self, fit_type: Any = None, control_genes: Any = None) -> None:
        """Derive from the factors what PyDESeq2's later steps read."""
        self.layers["normed_counts"] = self.X / self.obs["size_factors"].to_numpy()[:, None]
        self.var["_normed_means"] = self.layers["normed_counts"].mean(axis=0)

    def vst_transform(self, counts: Any = None, size_factors: Any = None) -> np.ndarray:
        """Transform counts with their `size_factors`, which samples of this data set need not give."""
        if counts is None:
            return np.asarray(super().vst_transform())
        counts = np.atleast_2d(counts)
        size = self._own_factors(counts) if size_factors is None else np.asarray(size_factors, float)
        if size.shape != (len(counts),) or not (np.isfinite(size) & (size > 0)).all():
            raise ValueError("`size_factors` must be a positive number for each row of `counts`.")
        return np.asarray(DeseqDataSet.vst_transform(_WithOtherCounts(self, counts / size[:, None])))

    def _own_factors(self, counts: np.ndarray) -> np.ndarray:
        size = self.obs["size_factors"].to_numpy()
        if np.array_equal(counts, self.X):
            return size
        known = {row.tobytes(): factor for row, factor in zip(self.X.astype(float), size, strict=True)}
        found = [known.get(row.tobytes()) for row in counts.astype(float)]
        if None in found:
            raise ValueError(
                "Some of these samples are not in the data set, and PyDESeq2 would give them factors on another "
                "scale. Pass theirs as `size_factors=`, as from `sw.pp.size_factors(new, fitted_on=adata)`."
            )
        return np.array(found)


class _WithOtherCounts:
    """A fitted data set as PyDESeq2's transform reads it, but for the normalized counts."""

    def __init__(self, fitted: DeseqDataSet, normalized: np.ndarray) -> None:
        self.fitted, self.layers = fitted, {"normed_counts": normalized}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.fitted, name)
