"""Hand counts and size factors over to other tools."""

from ._composition_ratio import composition_ratio
from ._deseq_dataset import deseq_dataset
from ._differential import differential

__all__ = ["composition_ratio", "deseq_dataset", "differential"]
