from ._composition import composition as composition
from ._normalize import normalize as normalize
from ._size_factors import size_factors as size_factors
