"""The statistics, one module for each method: from counts to an `Estimate`. Knows nothing of AnnData or storage."""

from ._estimate import Estimate, UnsuitableDataError
from ._fit import Factors, fit
from ._table import METHODS, Method, method_named

__all__ = ["METHODS", "Estimate", "Factors", "Method", "UnsuitableDataError", "fit", "method_named"]
