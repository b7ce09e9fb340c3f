"""The default estimator. The numbers of the equations are those of docs/robust.md."""

from ._errors import between
from ._estimate import estimate
from ._stored import Applied, StoredModel

__all__ = ["Applied", "StoredModel", "between", "estimate"]
