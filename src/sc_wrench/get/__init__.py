"""Hand counts and size factors over to other tools."""

from ._deseq_dataset import deseq_dataset

__all__ = ["deseq_dataset"]
