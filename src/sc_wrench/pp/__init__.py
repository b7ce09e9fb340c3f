"""Preprocessing: size factors, normalized counts and compositions."""

from ._composition import composition
from ._normalize import normalize
from ._size_factors import size_factors

__all__ = ["composition", "normalize", "size_factors"]
