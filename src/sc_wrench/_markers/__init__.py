"""Genes that tell groups of cells apart, with every cell brought to one depth."""

from ._compare import Comparison
from ._find import Pairs, find_markers
from ._sums import check_size

__all__ = ["Comparison", "Pairs", "check_size", "find_markers"]
