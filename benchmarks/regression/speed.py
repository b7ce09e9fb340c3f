"""Time relative-shift regression.

  speed.py prepare FOLDER --peers PYTHON   write the problems, and find each peer's loosest adequate tolerance
  speed.py paths FOLDER --peers PYTHON     time paths on one thread, beside the peers
      with --classes, and --data FOLDER    the same for two classes, and on wirbel2019_crc
  speed.py cvxpy                           time paths on one thread, beside cvxpy with Clarabel
  speed.py large                           time paths on large tables
  speed.py nested [--penalties ...]        time tl.relative_shift on 1,500 × 2,500, at one power and with power="cv"
  speed.py first                           time first calls; set NUMBA_CACHE_DIR to an empty folder

PYTHON is that of an environment with adelie and skglm.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
from peers import best_time
from simulations import ancestry, study_two, study_two_tree, taxonomy_like_tree
from threadpoolctl import threadpool_limits

import sc_wrench as sw
from sc_wrench.regression import Tree, relative_shift_path

PENALTIES = ("l1", "cl2", "dl2", "es", "ridge")
PEERS = {"l1": ("lasso_path", "lars_path"), "cl2": ("adelie", "skglm")}


def problems(n=100, p=1000):
    rng = np.random.default_rng(1)
    X, y = study_two(rng, n, p)
    for name, tree in (("paper", study_two_tree(p)), ("taxonomy", taxonomy_like_tree(rng, p))):
        yield name, X, y, tree


def contests(arguments):
    """Each problem, with the peers of each penalty."""
    if not arguments.classes:
        yield from ((*problem, {name: PEERS.get(name, ()) for name in PENALTIES}) for problem in problems())
        return
    peers = dict.fromkeys(PEERS, PEERS["cl2"])
    for name, X, y, tree in problems():
        yield f"{name}_classes", X, y > np.median(y), tree, peers
    if arguments.data:
        adata = ad.read_h5ad(arguments.data / "wirbel2019_crc.h5ad")
        X, tree = adata.X.toarray() / adata.X.sum(axis=1).A, Tree.from_ranks(adata.var.drop(columns="is_spike"))
        yield "cancer", X, (adata.obs["group"] == "CRC").to_numpy(), tree, peers


def run_peer(arguments, peer, file, *tolerance):
    python = arguments.peers if peer in PEERS["cl2"] else sys.executable
    command = [python, Path(__file__).with_name("peers.py"), peer, file, *tolerance]
    serial = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=serial, check=True, stdout=subprocess.PIPE, text=True).stdout


def prepare(arguments):
    for name, X, y, tree, peers_of in contests(arguments):
        order = np.argsort(tree.parents[:-1], kind="stable")
        B = (X - X.mean(axis=0)) @ ancestry(tree)[:, order]
        starts = {"l1": np.arange(len(order)), "cl2": np.unique(tree.parents[order], return_index=True)[1]}
        for penalty in PEERS:
            exact = relative_shift_path(X, y, penalty=penalty, tree=tree, eps=0.01, tol=1e-10)
            file = arguments.folder / f"{name}_{penalty}.npz"
            outcome = y if arguments.classes else y - y.mean()
            np.savez(file, B=B, y=outcome, alphas=exact.alphas, starts=starts[penalty], minimum=exact.objective)
            for peer in sorted({*peers_of[penalty]} - {*arguments.skip}):
                if not (found := file.with_suffix(f".{peer}")).exists():
                    found.write_text(run_peer(arguments, peer, file))


def paths(arguments):
    for name, X, y, tree, peers_of in contests(arguments):
        for penalty, peers in peers_of.items():
            ours = partial(relative_shift_path, X, y, penalty=penalty, tree=tree, eps=0.01)
            minimum = ours(tol=1e-10).objective
            with threadpool_limits(1):
                seconds, path = best_time(ours)
            print(f"{name} {penalty}: {seconds * 1e3:.2f} ms, error {np.max(path.objective / minimum - 1):.0e}")
            for peer in sorted({*peers} - {*arguments.skip}):
                file = arguments.folder / f"{name}_{penalty}.npz"
                result = json.loads(run_peer(arguments, peer, file, file.with_suffix(f".{peer}").read_text()))
                theirs = result["seconds"]
                print(
                    f"  {peer}: {theirs * 1e3:.1f} ms, error {result['error']:.0e}, {theirs / seconds:.1f}×", flush=True
                )


def cvxpy(_):
    import cvxpy as cp

    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from regression.problems import penalty_term

    for penalty in PENALTIES:
        _, X, y, tree = next(problems(p=400 if penalty == "es" else 1000))
        design = X if penalty in ("es", "ridge") else X @ np.column_stack([ancestry(tree), np.ones(tree.n_leaves)])
        ours = partial(relative_shift_path, X, y, penalty=penalty, tree=tree, eps=0.01)
        ours()
        seconds, path = best_time(ours, 0.2)
        coef, times, errors = cp.Variable(design.shape[1]), [], []
        for k in (10, 25, 40):
            loss = cp.sum_squares(y - design @ coef) / (2 * len(y))
            problem = cp.Problem(cp.Minimize(loss + path.alphas[k] * penalty_term(penalty, coef, tree.parents)))
            problem.solve(cp.CLARABEL, max_threads=1)
            times.append(problem.solver_stats.solve_time)
            errors.append(path.objective[k] / problem.objective.value - 1)
        theirs = 50 * np.mean(times)
        print(
            f"{penalty}: {seconds * 1e3:.1f} ms; Clarabel {theirs:.1f} s, {theirs / seconds:,.0f}×; ours is above by "
            f"{max(errors):.0e}",
            flush=True,
        )


def once(label, function):
    start = time.perf_counter()
    function()
    print(f"{label}: {time.perf_counter() - start:.2f} s", flush=True)


def warm_up():
    _, X, y, tree = next(problems(30, 20))
    for penalty in PENALTIES:
        relative_shift_path(X, y, penalty=penalty, tree=tree)


def large(_):
    warm_up()
    for n, p in ((5000, 100), (5000, 1000), (50_000, 1000), (100, 10_000)):
        *_, (_, X, y, tree) = problems(n, p)
        for penalty in PENALTIES:
            once(f"{n} × {p} {penalty}", partial(relative_shift_path, X, y, penalty=penalty, tree=tree, eps=0.01))


def nested(arguments):
    sys.path.append(str(Path(__file__).parents[1]))
    from functions import RANKS, samples

    adata = samples(1500, 2500)
    adata.obs["high"] = adata.obs["outcome"] > adata.obs["outcome"].median()
    outcome = "high" if arguments.classes else "outcome"
    for penalty in arguments.penalties:
        fit = partial(sw.tl.relative_shift, outcome=outcome, tree=RANKS, penalty=penalty)
        fit(adata[:60, :80].copy())
        for power in (1, "cv"):
            once(f"{penalty}, power {power}", partial(fit, adata, power=power))


def first(_):
    _, X, y, tree = next(problems(100, 100))
    for penalty in ("cl2", "es", "l1"):
        once(penalty, partial(relative_shift_path, X, y, penalty=penalty, tree=tree))


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (prepare, paths, cvxpy, large, nested, first)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--peers")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--classes", action="store_true")
    parser.add_argument("--penalties", nargs="+", default=PENALTIES)
    parser.add_argument("--skip", nargs="+", default=[], help="peers to leave out")
    arguments = parser.parse_args()
    tasks[arguments.task](arguments)
