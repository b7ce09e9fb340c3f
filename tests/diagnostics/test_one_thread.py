"""`n_jobs=1` starts no thread in any tool, on input large enough that two jobs do."""

import threading

import numpy as np
import pytest

import sc_wrench as sw

FEW = {"penalty": "ridge", "n_folds": 2, "n_resamples": 0}
TOOLS = {
    "differential": lambda a, **n: sw.tl.differential(a, "~ old", "old", sample="donor", by="group", min_cells=1, **n),
    "fold_change_bias": lambda a, **n: sw.tl.fold_change_bias(a, "old", by="group", **n),
    "pseudocount_bias": lambda a, **n: sw.tl.pseudocount_bias(a, groupby="group", **n),
    "spike_in_trend": sw.tl.spike_in_trend,
    "compare_methods": lambda a, **n: sw.tl.compare_methods(a, methods=["robust", "pooling", "tmm"], **n),
    "relative_shift": lambda a, **n: sw.tl.relative_shift(a, "true_composition_factor", **FEW, **n),
    "RelativeShiftCV": lambda a, **n: sw.regression.RelativeShiftCV("ridge", cv=2, **n).fit(a.X, a.obs["donor"]),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_one_job_starts_no_thread(tool, monkeypatch):
    adata = sw.datasets.simulate(240, 6000, groups=2, depth=200_000, n_spike_ins=5)
    adata.obs["donor"] = np.arange(240) // 30
    adata.obs["old"] = adata.obs["donor"] > 3
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    TOOLS[tool](adata.copy(), n_jobs=1)
    assert not started
    TOOLS[tool](adata, n_jobs=2)
    assert started
