"""Differential abundance on arrays: from samples × features and a design to changes and p-values."""

from ._compare import Comparison, abundant, compare
from ._design import Design, UntestableError

__all__ = ["Comparison", "Design", "UntestableError", "abundant", "compare"]
