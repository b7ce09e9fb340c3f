"""Read count tables and sample sheets."""

from ._read_counts import read_counts

__all__ = ["read_counts"]
