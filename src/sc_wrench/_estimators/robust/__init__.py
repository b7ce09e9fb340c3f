"""The default estimator: Wrench's two levels, fitted from the counts' own variances. See docs/robust.md."""

from ._estimate import estimate

__all__ = ["estimate"]
