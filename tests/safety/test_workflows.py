"""Random workflows, against a model that knows every cell's raw counts and the call that gave its factors."""

import itertools
import re
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp
from helpers import dense
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import sc_wrench as sw

GENES = pd.Index([f"gene_{number}" for number in range(40)], dtype=object)
CALLS = [
    *({}, {"layer": "counts"}, {"out_layer": "N"}, {"layer": "counts", "out_layer": "N"}, {"layer": "N"}),
    *({"layer": "unspliced"}, {"layer": "unspliced", "key_added": "other"}, {"layer": "unspliced_counts"}),
    *({"key_added": "other"}, {"target_sum": 1e4}, {"allow_fractional": True}, {"out_layer": "counts"}),
]
BATCHES = {
    "raw": [],
    "factors": [lambda batch: sw.pp.size_factors(batch, method="total")],
    "logged": [lambda batch: sw.pp.normalize(batch, method="total"), sc.pp.log1p],
    "scaled": [lambda batch: sw.pp.normalize(batch, method="w0", target_sum=1e3), sc.pp.log1p, sc.pp.scale],
}
batches = {"size": st.sampled_from([3, 70]), "kind": st.sampled_from([*BATCHES, "raw", "scaled"])}
concatenations = batches | {
    "join": st.sampled_from(["outer", "outer", "inner"]),
    "uns_merge": st.sampled_from([None, "same", "unique", "first", "only"]),
    "order": st.sampled_from([1, -1]),
    "then": st.sampled_from([{}, {"layer": "counts"}, None]),
}


def matrices(adata):
    found = {name: layer for name, layer in adata.layers.items() if name is not None} | {"X": adata.X}
    return {name: dense(m.compute() if hasattr(m, "compute") else m) for name, m in found.items()}


def snapshot(adata):
    contents = {name: matrix.tobytes() for name, matrix in matrices(adata).items()}
    return contents, table(adata.obs).to_csv(), table(adata.var).to_csv(), repr(dict(adata.uns))


def table(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


def loaded(entry):
    if isinstance(entry, dict):
        return {name: loaded(value) for name, value in entry.items()}
    return entry.compute() if hasattr(entry, "compute") and not hasattr(entry, "columns") else entry


def is_ours(error):
    """Raised by a `raise` in the package, with a sentence."""
    *_, last = itertools.accumulate(range(99), lambda frame, _: frame.tb_next or frame, initial=error.__traceback__)
    return "sc_wrench" in last.tb_frame.f_code.co_filename and len(str(error)) > 40


class Workflow(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.numbers = itertools.count()
        self.truth = {"spliced": {}, "unspliced": {}}
        self.caught = warnings.catch_warnings(action="ignore")
        self.caught.__enter__()

    def teardown(self):
        self.caught.__exit__(None, None, None)
        self.folder.cleanup()

    def batch(self, size, kind):
        number = next(self.numbers)
        rng = np.random.default_rng(number)
        names = [f"{number}_{cell}" for cell in range(size)]
        counts = {}
        for name, rows in self.truth.items():
            means = (1 + number % 3) * np.outer(rng.uniform(0.5, 2, size), np.geomspace(0.3, 30, len(GENES)))
            counts[name] = rng.poisson(means).astype(np.float32)
            rows.update(zip(names, counts[name], strict=True))
        batch = ad.AnnData(self.storage(counts["spliced"].copy()), pd.DataFrame(index=names), pd.DataFrame(index=GENES))
        if self.two_kinds:
            batch.layers["unspliced"] = self.storage(counts["unspliced"].copy())
        for step in BATCHES[kind]:
            step(batch)
        if BATCHES[kind]:
            batch.obs["call of wrench"] = f"{number} spliced"
        return batch

    def counts(self, adata, kind):
        return np.array([self.truth[kind][name] for name in adata.obs_names])[:, GENES.get_indexer(adata.var_names)]

    def holds_all_counts(self, adata):
        held = list(matrices(adata).values())
        if adata.raw is not None:
            held.append(dense(adata.raw[:, adata.var_names].X))
        return all(
            np.any([(matrix == self.counts(adata, kind)).all(axis=1) for matrix in held], axis=0).all()
            for kind in list(self.truth)[: 1 + self.two_kinds]
        )

    def adopt(self, changed):
        """Users' own steps can lose counts too. Those are not taken."""
        if self.holds_all_counts(changed):
            self.adata = changed

    @initialize(
        storage=st.sampled_from([sp.csr_matrix, sp.csc_matrix, np.array]),
        two_kinds=st.booleans(),
        first=st.fixed_dictionaries(batches),
        joined=st.lists(st.fixed_dictionaries(concatenations), max_size=2),
    )
    def start(self, storage, two_kinds, first, joined):
        self.storage, self.two_kinds = storage, two_kinds
        self.adata = self.batch(2 * first["size"], first["kind"])
        for concatenation in joined:
            self.concat(**concatenation)

    @invariant()
    def no_count_is_lost(self):
        assert self.holds_all_counts(self.adata)

    @rule(step=st.sampled_from([{}, {"zero_center": False}, {"zero_center": False, "max_value": 3}, "log1p", "raw"]))
    def scanpy(self, step):
        changed = self.adata.copy()
        if step == "raw":
            changed.raw = changed.copy()
        elif step != "log1p":
            sc.pp.scale(changed, **step)
        elif (dense(changed.X) >= 0).all():
            sc.pp.log1p(changed)
        self.adopt(changed)

    @precondition(lambda self: self.adata.n_obs > 5 and self.adata.n_vars > 30)
    @rule(cells=st.sampled_from([slice(None), slice(None, None, -2), slice(3, None)]), first_gene=st.integers(0, 4))
    def subset(self, cells, first_gene):
        self.adopt(self.adata[cells, first_gene:].copy())

    @rule(**concatenations)
    def concat(self, join, uns_merge, order, then, size, kind):
        parts = [self.adata, self.batch(size, kind)[:, self.adata.var_names].copy()][::order]
        for part in parts:  # anndata cannot fill the gaps of layers in different storages
            for name in [name for name in part.layers if name is not None]:
                part.layers[name] = self.storage(dense(part.layers[name]))
        self.adopt(ad.concat(parts, join=join, uns_merge=uns_merge))
        if then is not None:
            self.call(then, "total", divide=True)

    def written(self):
        path = Path(self.folder.name) / f"{next(self.numbers)}.h5ad"
        copy = self.adata.copy()
        for name in copy.obs.columns[copy.obs.columns.str.startswith("call of")]:
            copy.obs[name] = copy.obs[name].astype("category")
        copy.write_h5ad(path)
        return path

    @rule()
    def reread(self):
        self.adata = ad.read_h5ad(self.written())

    @rule(
        arguments=st.sampled_from(CALLS),
        method=st.sampled_from(["total", "w2", "robust"]),
        divide=st.sampled_from([True, True, False]),
    )
    def call(self, arguments, method, divide):
        if not divide:
            arguments = {name: value for name, value in arguments.items() if name not in ("out_layer", "target_sum")}
        self.adata = self.follow(sw.pp.normalize if divide else sw.pp.size_factors, self.adata, arguments, method)

    @precondition(lambda self: self.adata.raw is None and find_spec("xarray"))
    @rule(arguments=st.sampled_from(CALLS[:4]))
    def call_lazily(self, arguments):
        lazy = self.follow(sw.pp.normalize, ad.experimental.read_lazy(self.written()), arguments, "total")
        layers = {name: self.storage(matrix) for name, matrix in matrices(lazy).items()}
        uns = {key: loaded(dict(entry)) for key, entry in lazy.uns.items()}
        for entry in uns.values():
            entry.update({"groups": table(entry["groups"])} if "groups" in entry else {})
        self.adata = ad.AnnData(layers.pop("X"), table(lazy.obs), table(lazy.var), uns, layers=layers)

    def follow(self, function, adata, arguments, method):
        """Call, and do as each refusal says until the call works."""
        arguments, refusals = dict(arguments), []
        while True:
            before = snapshot(adata)
            try:
                function(adata, method=method, **arguments)
            except ValueError as error:
                refusals.append(error)
            else:
                break
            assert is_ours(refusals[-1])
            assert snapshot(adata) == before
            assert len(refusals) < 7, refusals
            if (advised := self.take_advice(str(refusals[-1]), adata, arguments)) is None:
                return adata
            adata = advised
        assert self.holds_all_counts(adata)
        key = arguments.get("key_added", "wrench")
        source = matrices(adata)[adata.uns[key]["counts"].removeprefix("layers/")]
        kinds = [kind for kind in self.truth if np.array_equal(source, self.counts(adata, kind))]
        # Nothing can tell fractions from counts that they are said to be, and a cell may have no counts of a kind.
        if not kinds:
            assert arguments.get("allow_fractional") or not source.any(axis=1).all()
        elif function is sw.pp.normalize:
            result = matrices(adata)[adata.uns[key]["result"].removeprefix("layers/")]
            size = np.asarray(adata.obs[f"{key}_size_factor"]) / adata.uns[key]["scale"]
            np.testing.assert_allclose(result, source / size[:, None], rtol=1e-5)
        adata.obs[f"call of {key}"] = np.full(adata.n_obs, f"{next(self.numbers)} {[*kinds, 'unknown'][0]}", object)
        return adata

    def take_advice(self, message, adata, arguments):
        """Change the arguments or the AnnData. None is for advice that takes what the AnnData no longer has."""
        if fill := re.search(r"`batch\.layers\['(\w+)'\] = batch\.(?:X|layers\['(\w+)'\])\.copy", message):
            held = matrices(adata)
            counts, raw = held[fill[1]], held[fill[2] or "X"]
            gaps = ~(counts > 0).any(axis=1)
            counts[gaps] = raw[gaps]
            adata.layers[fill[1]] = self.storage(counts)
        if "use_raw=True" in message:
            started = adata.raw.to_adata()[:, adata.var_names].copy()
            return started if self.holds_all_counts(started) else None
        listed = re.search(r"these layers hold counts: '(\w+)'", message)
        if given := re.findall(r"(?:[Pp]ass|such as) `(layer|out_layer|key_added)='(\w+)'`", message):
            arguments.update(given)
        elif listed or "leave `layer=` out" in message:
            arguments["layer"] = listed and listed[1]
        else:
            assert re.search("no layer holds counts now|NaN or infinity", message), message
            return None
        return adata

    @rule(key=st.sampled_from(["wrench", "other"]), plot=st.sampled_from([False, False, False, True]))
    def read_factors(self, key, plot):
        before = snapshot(self.adata)
        calls = self.adata.obs.get(f"call of {key}", pd.Series([None])).astype(object).unique()
        try:
            if plot or not find_spec("pydeseq2"):
                found = sw.pl.size_factors(self.adata, key=key, show=False)
                plt.close("all")
            else:
                found = sw.get.deseq_dataset(self.adata, "~1", key=key)
        except (KeyError, ValueError) as error:
            found = error
        assert snapshot(self.adata) == before
        if isinstance(found, Exception):
            assert is_ours(found), found
            return
        (call,) = calls
        if isinstance(found, ad.AnnData) and (kind := call.split()[1]) != "unknown":
            np.testing.assert_array_equal(found.X, self.counts(self.adata, kind))


TestWorkflow = Workflow.TestCase
TestWorkflow.settings = settings(
    max_examples=12, phases=[Phase.generate], stateful_step_count=12, suppress_health_check=list(HealthCheck)
)
