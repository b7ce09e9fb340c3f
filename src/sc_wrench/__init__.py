"""Size factors that correct composition bias in sparse counts."""

import lazy_loader

from . import pp as pp

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
