"""PyDESeq2's data set, with its own estimate of size factors switched off. Imported only on use."""

from __future__ import annotations

from typing import Any

from pydeseq2.dds import DeseqDataSet


class FixedFactorsDataSet(DeseqDataSet):
    """A `DeseqDataSet` that keeps `obs["size_factors"]`, which `deseq2()` and `vst()` would otherwise overwrite."""

    def fit_size_factors(self, fit_type: Any = None, control_genes: Any = None) -> None:
        """Derive from the factors what PyDESeq2's later steps read."""
        self.layers["normed_counts"] = self.X / self.obs["size_factors"].to_numpy()[:, None]
        self.var["_normed_means"] = self.layers["normed_counts"].mean(axis=0)
