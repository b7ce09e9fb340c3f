"""The estimators W0 to W3 of Kumar et al. 2018, and the model of genes that they share with its supplement's.

SciPy's splines and root finders are imported where they are used: they would add 0.2 s to every `import sc_wrench`.
"""

from ._leave_one_out import LeaveOneOut
from ._model import fit_model
from ._wrench import Wrench

__all__ = ["LeaveOneOut", "Wrench", "fit_model"]
