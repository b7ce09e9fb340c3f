"""Whether values with negative ones among them came from some counts, which no single row can show."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._counts import is_lazy, is_on_disk
from . import slots

MAX_GENES = 1000
MIN_CORRELATION = 0.5


def are_unrelated(matrix: Any, counts: Any) -> bool:
    """Scaling, residuals and batch correction all keep each gene's values rising with its normalized counts."""
    first = any(is_lazy(each) or is_on_disk(each) for each in (matrix, counts))
    values = slots.peek(matrix, first=first)
    centred = np.unique(values.tocoo().row[values.data < 0])
    if len(centred) < 2:
        return False
    values, reads = values[centred], slots.peek(counts, first=first)[centred]
    genes = np.argsort(-np.bincount(reads.indices, minlength=reads.shape[1]), kind="stable")[:MAX_GENES]
    depth = np.maximum(reads.sum(axis=1), 1)
    own, table = np.nan_to_num(values[:, genes].toarray()), reads[:, genes].toarray()
    plain = np.log1p(table)
    by_typical_gene = plain - np.median(plain - plain.mean(axis=0), axis=1, keepdims=True)
    candidates = np.log1p(table * (np.median(depth) / depth)[:, None]), by_typical_gene, plain
    return all(_mean_correlation(own, logs) < MIN_CORRELATION for logs in candidates)


def _mean_correlation(a: np.ndarray, b: np.ndarray) -> float:
    varies = np.ptp(b, axis=0) > 0
    a, b = (columns[:, varies] - columns[:, varies].mean(axis=0) for columns in (a, b))
    norms = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
    return float(np.mean((a * b).sum(axis=0)[norms > 0] / norms[norms > 0])) if norms.any() else 1.0
