"""The name under which `tl.differential` imports `Result`."""

from .._anndata.results import Result

__all__ = ["Result"]
