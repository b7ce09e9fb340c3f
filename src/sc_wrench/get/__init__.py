"""Tables of results, and input for other tools."""

from ._cell_counts import cell_counts
from ._composition_ratio import composition_ratio
from ._deseq_dataset import deseq_dataset
from ._differential import differential

__all__ = ["cell_counts", "composition_ratio", "deseq_dataset", "differential"]
