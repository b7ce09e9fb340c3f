"""The layers of docs/contributing.md, read from the source. Imports in functions and for types count too."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sc_wrench

ROOT = Path(sc_wrench.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.rglob("*.py"))
}
TREES = {module: ast.parse(path.read_text("utf-8")) for module, path in FILES.items()}

SHARED = {path.stem for path in ROOT.glob("_[!_]*.py")}
STATISTICS = {"_estimators", "_diagnostics", "_differential", "_markers", "regression"}
MAY_IMPORT = {
    **{name: set() for name in SHARED},
    "_counts": set(),
    "regression": set(),
    "_estimators": {"_counts"},
    "_differential": {"_counts", "_estimators"},
    "_markers": {"_counts", "_estimators"},
    "_diagnostics": {"_counts", "_estimators"},
    "_anndata": {"_counts", *STATISTICS},
    **{name: {"_counts", "_anndata", *STATISTICS} for name in ("pp", "tl", "get", "datasets", "io")},
    "pl": {"get", "_anndata", "_diagnostics", "regression"},
}


def layer(module):
    return [*module.split("."), ""][1]


def within(*layers):
    return [module for module in TREES if layer(module) in layers]


def imported(module):
    """Yield the full name of everything that a module imports."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def our_imports(module):
    return {name if name in FILES else name.rpartition(".")[0] for name in imported(module)} & set(FILES)


def attributes(module):
    return {ast.unparse(node) for node in ast.walk(TREES[module]) if isinstance(node, ast.Attribute)}


def matching(pattern, names):
    return sorted(name for name in names if re.search(pattern, name))


def test_no_import_cycle():
    TopologicalSorter({module: our_imports(module) for module in TREES}).prepare()


def test_no_import_hides_in_a_string():
    assert not [module for module in TREES if matching(r"resolve_name|import_module", imported(module))]


def test_every_layer_has_a_rule():
    assert {layer(module) for module in TREES} <= {"", *MAY_IMPORT}


@pytest.mark.parametrize("name", sorted(MAY_IMPORT))
def test_a_layer_imports_only_those_below(name):
    allowed = {name, *SHARED, *MAY_IMPORT[name]}
    assert not [
        (module, other) for module in within(name) for other in our_imports(module) if layer(other) not in allowed
    ]


def test_no_anndata_below_its_layer():
    found = {
        module: matching(r"^anndata$|\.AnnData$|^scanpy|^matplotlib", imported(module))
        + matching(r"\.(obs|obsm|varm|uns|layers|obs_names|var_names)$", attributes(module))
        for module in within("_counts", *STATISTICS, *SHARED)
    }
    assert not {module: names for module, names in found.items() if names}


def test_statistics_know_no_storage():
    found = {module: matching(r"^(anndata|dask|zarr|h5py)\b", imported(module)) for module in within(*STATISTICS)}
    assert not {module: names for module, names in found.items() if names}


def test_no_statistics_in_tools_or_plots():
    """They may summarize what they draw, but have no kernel, solver, distribution or pass of their own."""
    found = {
        module: matching(r"^(numba|sklearn|statsmodels|scipy\.(?!sparse)|sc_wrench\._jit)", imported(module))
        + matching(r"^np\.(linalg|polyfit|corrcoef|cov)\b|\.corr$|^counts\.(map|sum|block)$", attributes(module))
        for module in within("tl", "pl")
    }
    assert not {module: names for module, names in found.items() if names}
