"""The default estimator. Read `_estimate.py` first, then `_model.py`, which calls the stages in their order."""

from ._errors import between
from ._estimate import estimate
from ._stored import Applied, StoredModel

__all__ = ["Applied", "StoredModel", "between", "estimate"]
