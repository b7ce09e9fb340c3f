"""Any storage, as checked CSR row blocks that kernels are mapped over. Knows no statistics."""

from ._block import Block, frozen
from ._compare import Row, compare_rows
from ._counts import Counts
from ._damage import describe_gap, reading
from ._divide import Room, divide_rows, make_room
from ._margins import Pooling, add_rows, detected_genes, filled_cells, gene_totals
from ._pass import aligned_zeros
from ._storage import is_lazy, is_on_disk, sliceable

__all__ = [
    "Block",
    "Counts",
    "Pooling",
    "Room",
    "Row",
    "add_rows",
    "aligned_zeros",
    "compare_rows",
    "describe_gap",
    "detected_genes",
    "divide_rows",
    "filled_cells",
    "frozen",
    "gene_totals",
    "is_lazy",
    "is_on_disk",
    "make_room",
    "reading",
    "sliceable",
]
