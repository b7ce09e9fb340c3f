"""Store a regression in an AnnData, and read it back from any format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..._labels import Groups, column, in_memory, numbers
from ...regression._model import Model
from ...regression._tree import Tree
from ..regression_inputs import rank_table
from . import record
from .pending import Changes

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from ...regression._nested import Tested
    from ...regression._summary import Summary
    from ...regression._vectors import Floats, Integers
    from ..regression_inputs import Study

TOOL = "relative_shift"
PREDICT = "predict"
COLUMNS: dict[str, dict[str, tuple[str, ...]]] = {
    TOOL: {"obs": ("prediction", "fold"), "var": ("coef", "effect", "group", "share", "node")},
    PREDICT: {"obs": ("prediction", "unmatched")},
}


class Fitted(NamedTuple):
    """A stored result, in today's terms."""

    entry: Mapping[str, Any]
    model: Model
    ranks: list[str]
    classes: list[str]  # none for a numeric outcome
    frequency: Floats  # of each node that the model selected, and NaN for the rest
    beats_baseline: bool

    @property
    def event(self) -> str:
        """The name of the second class, or of the outcome if that is boolean."""
        return self.entry["params"]["outcome"] if self.classes[1] == "True" else self.classes[1]


def store(
    adata: AnnData, key: str, params: Mapping[str, Any], study: Study, tree: Tree, tested: Tested, summary: Summary
) -> None:
    """Write a result in place of any earlier one under `key`."""
    path, step, classes = tested.path, tested.step, study.outcome.classes
    loss = "mse" if classes is None else "log_loss"
    powers = {"power": list(tested.curves), loss: [curve.least.mean() for curve in tested.curves.values()]}
    values = study.samples.covariates
    covariates = {"coef": path.covariate_coef[step], **_centre_and_spread(values)}
    entry = record.header(TOOL) | {
        "beats_baseline": summary.beats_baseline,
        "misses_rare_parts": summary.misses_rare_parts,
        "scores": summary.scores,
        "params": record.storable(params),
        "alpha": float(path.alphas[step]),
        "power": tested.power,
        "depth": study.samples.common_depth(tested.power),
        "intercept": float(path.intercept[step]),
        "covariates": pd.DataFrame(covariates, index=study.covariate_names),
        "shares": summary.parts["share"],
        "groups": summary.groups,
        "nodes": summary.nodes,
        "places": pd.DataFrame({"node": np.array(list(tree.places.values()), np.int64)}, _index(tree.places)),
        "powers": {name: np.array(values) for name, values in powers.items()},
        "path": {
            "alphas": path.alphas,
            loss: tested.curves[tested.power].losses,
            "coef": path.coef,
            "parts": adata.var_names.to_numpy(dtype=object),
            "dual_gap": path.dual_gap,
        },
        "converged": tested.converged,
    }
    if classes is not None:
        entry["classes"] = classes
    folds = pd.Categorical.from_codes(_spread(adata, study.rows, tested.fold, -1), Groups.numbered(tested.fold).names)
    obs: dict[str, Any] = {"prediction": _spread(adata, study.rows, summary.prediction, np.nan), "fold": folds}
    uns: dict[str, Any] = {key: entry}
    if _has_written(adata, key, PREDICT):
        gone = {"unmatched": None} if f"{key}_unmatched" in adata.obs.columns else {}
        obs, uns = obs | gone, uns | {name: None for name in [f"{key}_prediction"] if name in adata.uns}
    Changes(_prefixed(key, obs), _prefixed(key, summary.parts), uns).store(adata)


def store_prediction(
    adata: AnnData, key: str, result: Fitted, rows: Integers, prediction: Floats, unmatched: Floats
) -> None:
    """Write what a model from elsewhere predicts for some rows, and of what."""
    obs = {"prediction": _spread(adata, rows, prediction, np.nan), "unmatched": _spread(adata, rows, unmatched, np.nan)}
    params = {"outcome": result.entry["params"]["outcome"], "positive": result.classes[1] if result.classes else None}
    entry = record.header(PREDICT) | {"params": record.storable(params)}
    Changes(_prefixed(key, obs), uns={f"{key}_prediction": entry}).store(adata)


def check_key(adata: AnnData, key: str, tool: str) -> None:
    """Refuse a key under which `tool` would overwrite something of the user's."""
    record.check_key(adata, key, TOOL)
    if tool == PREDICT:
        record.check_key(adata, f"{key}_prediction", PREDICT)
    writers = [COLUMNS[writer] for writer in COLUMNS if _has_written(adata, key, writer)]
    for axis, names in COLUMNS[tool].items():
        ours = {name for columns in writers for name in columns.get(axis, ())}
        if theirs := [name for name in names if name not in ours and f"{key}_{name}" in getattr(adata, axis).columns]:
            raise ValueError(
                f"`adata.{axis}['{key}_{theirs[0]}']` would be overwritten, and no record says that sc_wrench wrote "
                "it. Choose another `key_added`, or rename that column."
            )


def _has_written(adata: AnnData, key: str, tool: str) -> bool:
    """Go by the tool's record. `anndata.concat` drops that, so under our own name its columns together do too."""
    has_columns = key == TOOL and all(f"{key}_{name}" in adata.obs.columns for name in COLUMNS[tool]["obs"])
    return has_columns or record.tool_of(adata.uns.get(key if tool == TOOL else f"{key}_prediction")) == tool


def read(adata: AnnData, key: str) -> Fitted:
    """Read the result under `key`."""
    entry = adata.uns.get(key)
    # Concatenating the samples of different fits leaves only what they agree on.
    if record.tool_of(entry) != TOOL or not {"alpha", "intercept", "scores"} <= entry.keys():
        raise record.missing(key, TOOL)
    ranks, classes = record.texts(entry["params"].get("tree", ())), record.texts(entry.get("classes", ()))
    if "nodes" in entry:
        nodes, places = in_memory(entry["nodes"]), in_memory(entry["places"])["node"]
        tree = Tree(nodes["parent"].to_numpy(), nodes["name"].tolist())
        tree.places = dict(zip(places.index, places.tolist(), strict=True))
        coef, frequency = nodes["coef"].to_numpy(), nodes["frequency"].where(nodes["shift"] != 0).to_numpy()
        beats_baseline = bool(entry["beats_baseline"])
    else:  # format 1 has no tree of its own, and no resamples
        parts, path = pd.Index(np.asarray(entry["path"]["parts"])), entry["path"]
        table = rank_table(adata, ranks)
        tree = Tree.from_ranks(table.set_axis(parts) if _in_place(adata, parts) else table.reindex(parts))
        coef = tree.means(np.asarray(path["coef"])[np.argmax(np.asarray(path["alphas"]) == entry["alpha"])])
        frequency, beats_baseline = np.full(len(coef), np.nan), entry["scores"]["mse"] < entry["scores"]["baseline_mse"]
    covariates, power = in_memory(entry["covariates"])["coef"], float(entry.get("power", 1))
    model = Model(
        tree, coef, covariates, float(entry["intercept"]), power, float(entry.get("depth", np.inf)), bool(classes)
    )
    return Fitted(entry, model, ranks, classes, frequency, beats_baseline)


def leaves(adata: AnnData, key: str, tree: Tree) -> Integers:
    """Find the parts that are now in `.var` among the leaves of the stored tree."""
    if f"{key}_node" in adata.var.columns:
        return column(adata.var, f"{key}_node", "var").to_numpy(np.int64)
    parts = pd.Index(tree.names[: tree.n_leaves])
    return np.arange(len(parts)) if _in_place(adata, parts) else parts.get_indexer(adata.var_names)


def fitted_shares(adata: AnnData, key: str, result: Fitted) -> Floats:
    """Read the mean share of each of the model's parts. Before format 3, only those still in `.var` have one."""
    if "shares" in result.entry:
        return np.asarray(result.entry["shares"])
    shares = np.zeros(result.model.tree.n_leaves + 1)
    if f"{key}_share" in adata.var.columns:
        shares[leaves(adata, key, result.model.tree)] = numbers(adata.var, f"{key}_share", "var")
    return shares[:-1]


def fitted_covariates(adata: AnnData, result: Fitted) -> pd.DataFrame:
    """Read the `mean` and `sd` of the numeric covariates. Before format 3, they come from those still in `.obs`."""
    table = in_memory(result.entry["covariates"])
    names = [name for name in record.texts(result.entry["params"].get("covariates", ())) if name in table.index]
    if "sd" in table:
        return table.loc[names]
    values = pd.DataFrame({name: numbers(adata.obs, name) for name in names if name in adata.obs.columns}).dropna()
    return pd.DataFrame(_centre_and_spread(values.to_numpy()), values.columns) if len(values) > 2 else table[:0]


def _centre_and_spread(values: Floats) -> dict[str, Floats]:
    unit = np.abs(values).max(axis=0, initial=np.finfo(float).tiny)  # squares of some units would overflow
    return {"mean": values.mean(axis=0), "sd": (values / unit).std(axis=0) * unit}


def effects(adata: AnnData, key: str) -> Floats:
    """Read each part's effect. Format 1 has only the power 1, where that is a hundredth of the coefficient."""
    if f"{key}_effect" in adata.var.columns:
        return column(adata.var, f"{key}_effect", "var").to_numpy()
    return column(adata.var, f"{key}_coef", "var").to_numpy() / 100


def _in_place(adata: AnnData, parts: pd.Index) -> bool:
    """Tell whether `.var` still has the parts in their order, perhaps renamed."""
    names = adata.var_names
    return len(names) == len(parts) and (names.equals(parts) or not names.isin(parts).all())


def _prefixed(key: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{key}_{name}": values for name, values in columns.items()}


def _index(labels: Any) -> pd.Index:
    return pd.Index(list(labels), dtype=object)


def _spread(adata: AnnData, rows: Integers, values: np.ndarray, missing: float) -> np.ndarray:
    everywhere = np.full(adata.n_obs, missing)
    everywhere[rows] = values
    return everywhere
