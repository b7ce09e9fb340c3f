"""Differential abundance on arrays: from samples × features and a design to changes and p-values."""

from ._compare import MIN_RELATIVE_DEPTH, Comparison, abundant, compare, too_shallow
from ._design import Contrast, Design, UntestableError
from ._discoveries import adjust
from ._replicates import design_effects

__all__ = [
    "MIN_RELATIVE_DEPTH",
    "Comparison",
    "Contrast",
    "Design",
    "UntestableError",
    "abundant",
    "adjust",
    "compare",
    "design_effects",
    "too_shallow",
]
