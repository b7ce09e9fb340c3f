"""What the pseudocount diagnostic and its plot agree on."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

RIVALS = {"clr": "CLR", "deseq": "DESeq"}


def column_name(quantity: str, pseudocount: float) -> str:
    """Name a column of the table of cells, such as "clr_1e-07"."""
    return f"{quantity}_{pseudocount:g}"


def percent(share: float | np.floating) -> str:
    """Write a share, without rounding one that is nearly none or all to that."""
    return "under 0.1%" if share < 0.001 else f"{share:.0%}" if 0.1 <= share < 0.99 else f"{share:.1%}"
