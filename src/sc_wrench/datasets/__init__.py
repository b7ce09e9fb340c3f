"""Simulated counts whose true size factors are known."""

from ._simulate import simulate

__all__ = ["simulate"]
