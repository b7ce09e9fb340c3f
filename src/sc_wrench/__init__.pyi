from . import datasets as datasets
from . import get as get
from . import pl as pl
from . import pp as pp
from . import regression as regression
from . import tl as tl
from .io import read_counts as read_counts
