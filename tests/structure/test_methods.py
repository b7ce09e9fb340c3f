"""The table of methods, against the signatures and the API reference."""

import ast
import inspect
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import sc_wrench as sw
from sc_wrench._estimators import METHODS, MethodName

API = Path(__file__).parents[2] / "docs" / "api.md"


def test_the_literal_lists_the_table():
    assert get_args(MethodName) == tuple(METHODS)


@pytest.mark.parametrize("name", METHODS)
def test_the_docstring_names_the_method(name):
    assert f'`"{name}"`' in sw.pp.size_factors.__doc__ or name in ("w1", "w2")  # as "w0" to "w3"


@pytest.mark.parametrize(
    ("function", "argument"),
    [(sw.pp.size_factors, "method"), (sw.pp.normalize, "method"), (sw.tl.compare_methods, "methods")],
)
def test_public_signatures_use_the_literal(function, argument):
    assert "MethodName" in inspect.signature(function).parameters[argument].annotation


def test_the_reference_gives_every_option_and_its_default():
    section = API.read_text("utf-8").split("(method-options)=")[1].split("\n## ")[0]
    documented = {}
    for methods, option, meaning in re.findall(r"^\|(.*?)\|(.*?)\|(.*)\|$", section, re.MULTILINE)[2:]:
        if methods.strip():
            options = {}
            documented |= dict.fromkeys(re.findall(r'`"(\w+)"`', methods), options)
        if found := re.search(r"`(\w+)=(.+)`", option):
            assert meaning.strip()
            options[found[1]] = ast.literal_eval(found[2])
    assert documented == {name: method.options({}) for name, method in METHODS.items()}


def test_pooling_stores_the_clusters_that_it_finds():
    adata = sw.datasets.simulate(450, 400)
    adata.X.data[: adata.X.indptr[1]] = 0
    with pytest.warns(UserWarning, match="no counts"):
        sw.pp.size_factors(adata, method="pooling")
    found = adata.obs["wrench_group"].copy()
    assert len(set(zip(found[1:], adata.obs["group"][1:], strict=True))) == found.nunique() == 3
    assert adata.uns["wrench"]["groups"]["n_cells"].to_dict() == found.value_counts().to_dict()

    given = adata[1:].copy()
    given.obs["clusters"], given.obs["one"] = found[1:], "a"
    sw.pp.size_factors(given, "clusters", method="pooling")
    np.testing.assert_allclose(given.obs["wrench_size_factor"], adata.obs["wrench_size_factor"][1:])
    sw.pp.size_factors(given, "one", method="pooling")
    assert "wrench_group" not in given.obs
    assert list(given.uns["wrench"]["groups"].index) == ["a"]
