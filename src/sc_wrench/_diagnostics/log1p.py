"""The false difference in mean log expression that unequal depth causes (Lun 2018), from the cells' own counts.

The mean of log1p(count / size factor) falls with the size factor. Each cell is therefore thinned, in expectation, to
the size factor that has its rank in the other group, if that is smaller. The groups are then alike in depth, and what
their difference has lost on the way was false. The logarithm at a common depth is measured in the same way.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._jit import kernel
from .._thinning import MAX_KEPT, log_and_slope, thinning
from .cells import geometric_means
from .false_calls import FALSE_DISCOVERY_RATE, expected_discoveries, wilcoxon_discoveries
from .pairs import ALL_OTHERS

if TYPE_CHECKING:
    from collections.abc import Mapping

    from .._counts import Block, Counts
    from .._labels import Groups

NOTABLE = 0.1  # in log2
SHALLOW_FRACTION = 0.1  # of the shallower group's depth, as the smaller `target_sum` to try
ABUNDANCE_EDGES = 0, 0.01, 0.1, 1, 10, 100, np.inf
MANY_COUNTS = 24  # left after thinning, from which on two moments give the mean logarithm within 0.001
TABULATED = 64
FAINTEST = 0.999  # thinning by less is none


def depth_by_group(size: np.ndarray, depth: np.ndarray, groups: Groups) -> pd.DataFrame:
    """Take each group's geometric means."""
    means = {"depth": geometric_means(depth, groups), "size_factor": geometric_means(size, groups)}
    return pd.DataFrame({"n_cells": groups.sizes, **means}, index=groups.names)


def most_unequal(table: pd.DataFrame, group: int | None, reference: int | None) -> tuple[int, int]:
    """Complete a pair with the groups whose gap in size factors a test would be surest of, the shallower first."""
    level, noise = np.log(table["size_factor"].to_numpy()), 1 / table["n_cells"].to_numpy()
    if reference == ALL_OTHERS:
        gap = np.abs(level - np.average(level, weights=1 / noise)) / np.sqrt(noise - 1 / (1 / noise).sum())
        return int(gap.argmax()) if group is None else group, reference
    best = []
    for first in range(len(table)) if group is None else [group]:
        gap = (level - level[first]) / np.sqrt(noise + noise[first])
        gap = gap if group is None and reference is None else np.abs(gap)
        gap[first] = -np.inf
        second = int(gap.argmax()) if reference is None else reference
        best.append((gap[second], first, second))
    return max(best)[1:]


def measure(
    counts: Counts, size: np.ndarray, pair: Groups, target_sum: float, typical_depth: float, common_depth: float
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return columns for the genes, and a summary. One pass, over cells with counts, of a reference and a group.

    `size` is 1 for a cell of `typical_depth`, which is normalized to `target_sum`.
    """
    kept = _share_to_keep(size, pair)
    typical_size = geometric_means(size, pair)
    shallow_depth = typical_depth * typical_size.min()
    smaller = float(f"{SHALLOW_FRACTION * min(target_sum, shallow_depth):.1g}")
    scales = np.array([target_sum, smaller, common_depth]) / typical_depth
    sums = counts.sum(partial(_add_block, scales=scales), (2, counts.n_genes, len(scales), 4), pair.codes, size, kept)
    mean, square, lost, mean_count = np.moveaxis(sums / pair.sizes[:, None, None, None], -1, 0)
    abundance = pair.sizes @ mean_count[..., 0] / pair.sizes.sum()
    seen = abundance > 0
    variance = np.maximum(square - mean**2, 0) / np.maximum(pair.sizes - 1, 1)[:, None, None]
    false = np.where(seen[:, None], lost[1] - lost[0], np.nan)
    error = np.sqrt(variance.sum(axis=0))
    z = np.divide(false, error, out=np.zeros_like(false), where=error > 1e-9)[seen]
    bias = false / np.log(2)
    genes = {
        "mean_count": np.where(seen, abundance, np.nan),
        "difference": np.where(seen, (mean[1] - mean[0])[:, 0] / np.log(2), np.nan),
        "false_difference": bias[:, 0],
        "false_difference_smaller": bias[:, 1],
        "false_difference_common_depth": bias[:, 2],
    }
    settings = {
        "target_sum": [target_sum, smaller, common_depth],
        "largest": [column[np.abs(column).argmax()] for column in bias[seen].T],
        "n_shifted": (np.abs(bias) > NOTABLE).sum(axis=0),
        "n_false_t": [expected_discoveries(column) for column in z.T],
        "n_false_wilcoxon": wilcoxon_discoveries(abundance[seen], *(size[cells] for cells in pair.members())),
    }
    return genes, {
        "targets": pd.DataFrame(settings, index=pd.Index(["current", "smaller", "common_depth"], dtype=object)),
        "abundance": _by_abundance(abundance[seen], bias[seen, 0]),
        "size_ratio": float(typical_size[1] / typical_size[0]),
        "n_genes": int(seen.sum()),
        "downsampling_loss": float(1 - kept @ counts.depth / counts.depth.sum()),
    }


def reading(summary: Mapping[str, Any], pair: Groups, n_groups: int) -> str:
    """Say how large the bias is, and what removes it."""
    reference, group = map(repr, pair.names)
    now, smaller, common = summary["targets"].itertuples()
    start = f"The size factors of {group} are {summary['size_ratio']:.2f} times those of {reference}"
    start += f", one pair of {n_groups:,} groups" if n_groups > 2 else ""
    start += f". After log1p at a target_sum of {now.target_sum:,.0f}, that alone moves"
    if not (now.n_shifted or now.n_false_t or now.n_false_wilcoxon):
        return f"{start} no feature's mean by {NOTABLE} log2, and should mislead no test."
    return (
        f"{start} mean log2 values by up to {now.largest:+z.2f}, and by over {NOTABLE} in {now.n_shifted:,} of "
        f"{summary['n_genes']:,} features. At {FALSE_DISCOVERY_RATE:.0%} FDR expect about {now.n_false_t:,} false "
        f"calls from a t-test and {now.n_false_wilcoxon:,} from a Wilcoxon test. Use "
        f"sw.pp.normalize(log=True) in place of log1p: it leaves {common.n_shifted:,} moved and {common.n_false_t:,} "
        f"called by the t-test. A target_sum of {smaller.target_sum:,g} leaves {smaller.n_shifted:,} moved, but "
        "shrinks true differences more. Neither helps the Wilcoxon test, so find markers with sw.tl.markers, and "
        "compare replicate samples with sw.tl.differential."
    )


def _share_to_keep(size: np.ndarray, pair: Groups) -> np.ndarray:
    kept, sides = np.empty(len(size)), pair.members()
    for own, other in (sides, sides[::-1]):
        ranks = (pd.Series(size[own]).rank().to_numpy() - 0.5) / len(own)
        matched = np.interp(ranks, (np.arange(len(other)) + 0.5) / len(other), np.sort(size[other]))
        kept[own] = matched / size[own]
    return np.where(kept < FAINTEST, kept, 1.0)


def _by_abundance(abundance: np.ndarray, bias: np.ndarray) -> pd.DataFrame:
    bins = np.digitize(abundance, ABUNDANCE_EDGES) - 1
    genes = pd.DataFrame({"bias": bias, "shifted": np.abs(bias) > NOTABLE}).groupby(bins)
    table = genes.agg(n_genes=("bias", "size"), false_difference=("bias", "median"), n_shifted=("shifted", "sum"))
    names = [f"{ABUNDANCE_EDGES[at]:g} to {ABUNDANCE_EDGES[at + 1]:g}" for at in table.index]
    return table.set_axis(pd.Index(names, dtype=object))


def _add_block(
    block: Block, total: np.ndarray, side: np.ndarray, size: np.ndarray, kept: np.ndarray, *, scales: np.ndarray
) -> None:
    _add_rows(block.indptr, block.indices, block.data, side, size, kept, scales, total)


@kernel
def _add_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    side: np.ndarray,
    size: np.ndarray,
    kept: np.ndarray,
    scales: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add each logged value, its square, what thinning would take from it, and the count.

    The last scale is the common depth. The others are those of log1p.
    """
    known, logs = np.empty((TABULATED, 2)), np.empty(3 * MANY_COUNTS)
    for row in range(len(side)):
        sums, share = total[side[row]], kept[row]
        for which in range(len(scales)):
            per_count = scales[which] / size[row]
            known[:], logs[:] = -1, -1
            for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                count = np.float64(data[k])
                whole = np.uint32(min(count, TABULATED - 1))
                slot = whole if whole == count else np.uint32(0)  # slot 0 serves all that are not remembered
                if slot == 0 or known[slot, 0] < 0:
                    below = math.floor(count)
                    if which == len(scales) - 1:
                        known[slot, 0], known[slot, 1] = _common_log_and_loss(count, share, per_count)
                    else:
                        lost = _loss(below, share, per_count, logs)
                        if count > below:
                            lost += (count - below) * (_loss(below + 1, share, per_count, logs) - lost)
                        known[slot, 0], known[slot, 1] = math.log1p(count * per_count), lost
                value, gene = known[slot, 0], indices[k]
                sums[gene, which, 0] += value
                sums[gene, which, 1] += value * value
                sums[gene, which, 2] += known[slot, 1]
                sums[gene, which, 3] += count


@kernel
def _common_log_and_loss(count: float, share: float, kept: float) -> tuple[float, float]:
    """Thinning twice is thinning once, so nothing is lost until the thinned cell is too far below the common depth."""
    log = log_and_slope(count, thinning(math.log(kept)))[0]
    if kept <= MAX_KEPT * share or share == 1:
        return log, 0.0
    within_reach = log_and_slope(count, thinning(math.log(MAX_KEPT * share)))[0]
    seen = log_and_slope(count, thinning(math.log(share)))[1]
    return log, log - within_reach - seen * math.log(kept / (MAX_KEPT * share))


@kernel
def _loss(count: int, share: float, per_count: float, logs: np.ndarray) -> float:
    """Return how far log1p of a normalized count falls, on average, if each read is kept with probability `share`."""
    if share == 1:
        return 0.0
    if count * share >= MANY_COUNTS:
        return (1 - share) / share * count * (per_count / (1 + count * per_count)) ** 2 / 2
    probability, mean = (1 - share) ** count, 0.0
    for left in range(1, min(count + 1, len(logs))):
        probability *= (count - left + 1) / left * share / (1 - share)
        if logs[left] < 0:
            logs[left] = math.log1p(left * per_count / share)
        mean += probability * logs[left]
    return math.log1p(count * per_count) - mean
