"""Differential abundance on arrays: from samples × features and a design to changes and p-values."""

from ._compare import MIN_RELATIVE_DEPTH, Comparison, abundant, compare, too_shallow
from ._design import Design, UntestableError

__all__ = ["MIN_RELATIVE_DEPTH", "Comparison", "Design", "UntestableError", "abundant", "compare", "too_shallow"]
