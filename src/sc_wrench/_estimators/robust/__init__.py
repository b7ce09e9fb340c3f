"""The default estimator. The numbers of the equations are those of docs/robust.md."""

from ._errors import between
from ._estimate import estimate

__all__ = ["between", "estimate"]
