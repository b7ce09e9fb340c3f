"""The statistics, one module for each method: from counts to an `Estimate`. Knows nothing of AnnData or storage."""

from ._estimate import Estimate, UnsuitableDataError
from ._fit import Factors, fit
from ._table import DEFAULT_METHOD, METHODS, Method, MethodName, method_named

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "Estimate",
    "Factors",
    "Method",
    "MethodName",
    "UnsuitableDataError",
    "fit",
    "method_named",
]
