"""Run a function of `pp` on each modality of a MuData."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from .._report import info
from .stored import record
from .stored.pending import undone_on_error, with_columns

NAMING_COLUMNS = "groupby", "covariates", "load", "amounts", "size_factors"


def is_mudata(data: Any) -> bool:
    """Tell a MuData without importing its package."""
    return isinstance(getattr(data, "mod", None), Mapping)


def on_each_modality(function: Callable[..., Any], mdata: Any, arguments: Mapping[str, Any], *, copy: bool) -> Any:
    """Change all modalities that have features or, after an error, none."""
    if not isinstance(arguments.get("mask_var"), str | None):
        raise TypeError("For a MuData, `mask_var` must name a column of `var` in the modalities that it is for.")
    if not ((atlas := arguments.get("fitted_on")) is None or is_mudata(atlas)):
        raise TypeError("For a MuData, `fitted_on` must be one too. Or pass one modality, such as `mdata['rna']`.")
    mdata = mdata.copy() if copy else mdata
    modalities = {name: adata for name, adata in mdata.mod.items() if adata.n_vars}
    masked = [name for name, adata in modalities.items() if arguments.get("mask_var") in adata.var.columns]
    with ExitStack() as undo:
        for name, adata in modalities.items():
            info(f"modality {name!r}")
            record.make_actual(adata)
            undo.enter_context(undone_on_error(adata))
            own = {"mask_var": None} if masked and name not in masked else {}
            try:
                _push_columns(mdata, adata, arguments)
                function(adata, **{**arguments, **own, "fitted_on": None if atlas is None else atlas.mod[name]})
            except Exception as error:
                error.add_note(f"This is about the modality {name!r}. Each can be passed alone, as `mdata[{name!r}]`.")
                raise
    return mdata if copy else None


def _push_columns(mdata: Any, adata: Any, arguments: Mapping[str, Any]) -> None:
    """Give a modality the columns that the arguments name and only the MuData has."""
    named = [
        name for argument in NAMING_COLUMNS for name in np.ravel(np.asarray(arguments.get(argument), object)).tolist()
    ]
    if lacking := [name for name in named if name in mdata.obs.columns and name not in adata.obs.columns]:
        rows = mdata.obs if mdata.obs_names.equals(adata.obs_names) else mdata.obs.loc[adata.obs_names]
        adata.obs = with_columns(adata.obs, {name: rows[name].array for name in lacking})
