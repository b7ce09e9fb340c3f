"""The estimators W0 to W3 of Kumar et al. 2018, and the model of genes that they share with its supplement's."""

from ._leave_one_out import LeaveOneOut
from ._model import fit_model
from ._wrench import w0, w1, w2, w3

__all__ = ["LeaveOneOut", "fit_model", "w0", "w1", "w2", "w3"]
