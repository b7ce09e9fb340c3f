"""From p-values to false discovery rates, over all levels of `by` at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._p_values import LEVEL

if TYPE_CHECKING:
    from collections.abc import Sequence


def adjust(p_values: Sequence[np.ndarray], changes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Take Benjamini and Hochberg's steps over all tables, with adaptive group weights (Nandi and Sarkar 2018).

    The rises of a table form one group, and its falls another: without a change, the sign says nothing of the p-value.
    Of m groups, one has n tests, and r of them, among R in all, have a p-value of at most λ. Each of its p-values is
    multiplied by (n - r + 1) / (1 - λ), an estimate of its true nulls, and by (R + m - 1) / r, so that groups with
    many changes get most of the rate. λ is 0.05 over the number of tables, so that those without a change get little.
    """
    p, lengths, threshold = np.concatenate(p_values), [len(table) for table in p_values], LEVEL / len(p_values)
    groups = 2 * np.repeat(np.arange(len(lengths)), lengths) + (np.concatenate(changes) < 0)
    sizes, small = np.bincount(groups), np.bincount(groups, p <= threshold)
    share = np.maximum(small, 1) / (small.sum() + (small == 0) + np.count_nonzero(sizes) - 1)
    weighted = p * ((sizes - np.maximum(small, 1) + 1) / (1 - threshold) / share)[groups]
    order, adjusted = np.argsort(weighted), np.empty(len(p))
    adjusted[order] = np.minimum.accumulate((weighted[order] / np.arange(1, len(p) + 1))[::-1])[::-1]
    # At a rate of 0.1, nothing is called whose 95% interval covers zero.
    return np.split(np.minimum(np.maximum(adjusted, 2 * p), 1), np.cumsum(lengths)[:-1])
