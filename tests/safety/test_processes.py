"""What a call leaves of threads, compiled code and schedulers."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import dense, factors

import sc_wrench as sw


def output(program, **options):
    return subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True, **options
    ).stdout


def test_a_new_process_imports_nothing_heavy_and_starts_no_threading_layer():
    program = """
import sys, anndata
before = set(sys.modules)
import multiprocessing, numba, sc_wrench as sw, sc_wrench._report
sc_wrench._report.QUIET_SECONDS = 0
sw.pp.normalize(sw.datasets.simulate(2500, 3000))
assert not {"dask", "scipy.stats", "scipy.optimize", "scipy.interpolate"} & (set(sys.modules) - before)
sw.pp.composition(anndata.AnnData(obs={"sample": ["a", "b"], "type": ["T", "B"]}), "sample", "type")
[getattr(sw.tl, tool) for tool in sw.tl.__all__], sw.get.deseq_dataset
assert not {"matplotlib", "sklearn", "scanpy", "pydeseq2"} & (set(sys.modules) - before)
multiprocessing.set_start_method("spawn")
try:
    print(numba.threading_layer())
except ValueError:
    print("none")
"""
    assert output(program) == "none\n"


@pytest.mark.parametrize("lazy", [False, True])
def test_one_job_starts_no_thread(lazy, monkeypatch):
    adata = sw.datasets.simulate(2500, 3000)
    if lazy:
        adata.X = da.from_array(adata.X, chunks=(500, -1), asarray=False)
    monkeypatch.setattr("sc_wrench._report.QUIET_SECONDS", 0)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail(f"started {thread}"))
    sw.pp.normalize(adata, n_jobs=1)
    sw.pp.normalize(adata, "group", layer="counts", n_jobs=1)
    sw.tl.fold_change_bias(adata, n_jobs=1)
    sw.tl.compare_methods(adata, n_jobs=1)


def test_a_changed_kernel_reaches_its_callers_in_other_files(tmp_path):
    (package := tmp_path / "mini").mkdir()
    shutil.copy(Path(sw.__file__).with_name("_jit.py"), package)
    head = "from ._jit import kernel\n"
    (package / "middle.py").write_text(f"{head}from .inner import inner\n@kernel\ndef middle(): return inner()")
    (package / "outer.py").write_text(f"{head}from .middle import middle\n@kernel\ndef outer(): return middle()")
    program = "from mini.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    (package / "inner.py").write_text(f"{head}@kernel\ndef inner(): return 1")
    assert [output(program, cwd=tmp_path, env=environment) for _ in range(2)] == ["1 0\n", "1 1\n"]
    (package / "inner.py").write_text(f"{head}@kernel\ndef inner(): return 22")
    assert output(program, cwd=tmp_path, env=environment) == "22 0\n"


@pytest.mark.parametrize("n_jobs", [None, 1, 2])
def test_dask_on_an_executor(adata, n_jobs):
    with ThreadPoolExecutor(2) as pool, dask.config.set(scheduler=pool):
        found = factors(da.from_array(dense(adata.X), chunks=(64, -1)), n_jobs=n_jobs)
    np.testing.assert_allclose(found, factors(adata.X))


def test_a_programs_fault_is_not_blamed_on_the_store(adata):
    with dask.config.set(scheduler=lambda: None), pytest.raises(TypeError, match="positional arguments"):
        factors(da.from_array(dense(adata.X)))
