"""Hand counts and size factors over to other tools."""

from ._deseq_dataset import deseq_dataset
from ._differential import differential

__all__ = ["deseq_dataset", "differential"]
