from ._estimators import RelativeShift as RelativeShift
from ._estimators import RelativeShiftCV as RelativeShiftCV
from ._path import relative_shift_path as relative_shift_path
from ._problem import RelativeShiftPath as RelativeShiftPath
from ._tree import Tree as Tree
