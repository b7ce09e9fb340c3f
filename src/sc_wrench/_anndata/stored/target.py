"""The scale of a normalized matrix, a target sum or a common depth: given, an atlas's, or chosen from the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from anndata import AnnData

from ..._common_depth import choose_common_depth
from . import record
from .factors import stored_factors

MAX_TARGET = 1e15
MAX_DIVISOR = 1e20  # any count over this, or over its reciprocal, is a float32


@dataclass(frozen=True)
class Target:
    """What the caller of `normalize` asked for."""

    log: bool
    target_sum: float | None
    common_depth: float | None

    def __post_init__(self) -> None:
        if not isinstance(self.log, bool | np.bool_):
            raise TypeError(f"`log` must be True or False, and the logarithm is the natural one; got {self.log!r}.")
        check_target(self.target_sum, "target_sum")
        check_target(self.common_depth, "common_depth")
        if self.log and self.target_sum is not None:
            raise ValueError(
                "`target_sum` does not go with `log=True`: scaling shallow cells up before a logarithm is what makes "
                "depth show. Leave it out. To share a scale between data sets, pass `common_depth` or `fitted_on`."
            )
        if not self.log and self.common_depth is not None:
            raise ValueError("`common_depth` is the scale of `log=True`. Pass that too, or use `target_sum`.")

    def divisors(
        self, depth: np.ndarray, size: np.ndarray, typical_depth: float, params: Mapping[str, Any]
    ) -> tuple[np.ndarray, dict[str, float]]:
        """Return what each cell is divided or thinned by, and what to record. `params` are those of the factors."""
        if self.log:
            common = self.common_depth or _atlas_depth(params) or choose_common_depth(depth, size * typical_depth)
            scale, recorded = common / typical_depth, {"common_depth": float(common)}
        else:
            scale = self.target_sum / typical_depth if self.target_sum else params.get("atlas_scale", 1.0)
            recorded = {"scale": float(scale)}
        divisors = np.where(depth > 0, size / scale, np.clip(size / scale, 1 / MAX_DIVISOR, MAX_DIVISOR))
        if not 1 / MAX_DIVISOR <= divisors.min() <= divisors.max() <= MAX_DIVISOR:
            raise ValueError(
                f"The counts would be divided by {divisors.min():.3g} to {divisors.max():.3g}, so the values could "
                "overflow or vanish. Scale the size factors to be about 1."
            )
        return divisors, recorded


def check_target(value: float | None, argument: str) -> None:
    """Refuse what cannot be a number of counts for each cell."""
    if value is not None and not (isinstance(value, Real) and 1 / MAX_TARGET <= value <= MAX_TARGET):
        raise ValueError(
            f"`{argument}` must be a positive number from {1 / MAX_TARGET:g} to {MAX_TARGET:g}, or None; got {value!r}."
        )


def inherited_scale(atlas: AnnData | None, key: str) -> dict[str, float]:
    """Return the parameters by which cells that are fitted on a checked atlas get its scales."""
    if atlas is None:
        return {}
    entry = record.under(atlas, key)
    inherited = {f"atlas_{name}": float(entry[name]) for name in ("scale", "common_depth") if name in entry}
    if "common_depth" not in entry and record.has_factor_columns(atlas, key):
        stored = stored_factors(atlas, key)
        if stored.depth.any():
            inherited["atlas_common_depth"] = choose_common_depth(stored.depth, stored.depth * stored.composition)
    return inherited


def _atlas_depth(params: Mapping[str, Any]) -> float | None:
    if params.get("fitted_on") and "atlas_common_depth" not in params:
        raise ValueError(
            "These cells are fitted on an atlas whose common depth is not known. Pass it as `common_depth`, or call "
            "`sw.pp.normalize(atlas, log=True)` and then pass `fitted_on=atlas` here."
        )
    return params.get("atlas_common_depth")
