"""The estimators of Kumar et al. 2018, and the hurdle log-normal model of genes that they rest on."""

from ._wrench import w0, w1, w2, w3

__all__ = ["w0", "w1", "w2", "w3"]
