import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regression.problems import ancestors, random_parents

from sc_wrench.pl._outline import outline
from sc_wrench.regression import Tree


def clades(tree):
    under = ancestors(tree.parents)[: tree.n_leaves, tree.n_leaves :]
    return sorted(tuple(np.flatnonzero(column)) for column in under.T)


def test_one_name_under_different_parents_makes_different_clades():
    tree = Tree.from_ranks([["A", "uncultured"]] * 2 + [["A", "x"]] + [["B", "uncultured"]] * 2)
    assert clades(tree) == [(0, 1), (0, 1, 2), (0, 1, 2, 3, 4), (3, 4)]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " ", "g__", "nan"])
@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_gaps_join_nothing(gap, dtype):
    ranks = [["A", gap, "x"], ["A", gap, "x "], ["A", gap, gap], ["A", gap, gap], [gap] * 3, [gap] * 3]
    tree = Tree.from_ranks(pd.DataFrame(ranks, dtype=object).astype(dtype))
    assert clades(tree) == [(0, 1), (0, 1, 2, 3), (0, 1, 2, 3, 4, 5)]


@pytest.mark.filterwarnings("ignore:The rank")
@given(st.lists(st.tuples(*[st.sampled_from(["a", "b", None])] * 3), min_size=2, max_size=15))
def test_clades_are_the_sets_of_parts_that_share_a_named_prefix(rows):
    prefixes = {row[: depth + 1] for row in rows for depth in range(3) if row[depth]} | {()}
    shared = {tuple(i for i, row in enumerate(rows) if row[: len(prefix)] == prefix) for prefix in prefixes}
    tree = Tree.from_ranks(rows)
    assert clades(tree) == sorted(clade for clade in shared if len(clade) > 1)
    assert np.all(tree.parents[:-1] > np.arange(len(tree.parents) - 1))


@pytest.mark.parametrize(
    "write",
    [
        ";".join,
        list,
        lambda row: "; ".join(f"{rank}__{name}" for rank, name in zip("kpg", row, strict=True)),
        lambda row: "|".join(row).rstrip("|"),
        lambda row: ";".join(name or "__" for name in row),
        lambda row: "".join(f"{name}({90 + len(''.join(row))});" if name else ";" for name in row),
    ],
)
def test_a_lineage_in_one_column_is_split_into_ranks(write):
    rows = [("A", "B", "x"), ("A", "B", "x"), ("A", "B", ""), ("A", "", ""), ("A", "", ""), ("C", "D", "y")]
    tree = Tree.from_ranks(pd.Series([*map(write, rows), None]))
    assert clades(tree) == [(0, 1), (0, 1, 2), (0, 1, 2, 3, 4), (0, 1, 2, 3, 4, 5, 6)]


def test_a_separator_in_a_few_labels_is_only_text():
    tree = Tree.from_ranks(["T", "T", "T|NK", "T|NK", "B", "B"])
    assert clades(tree) == [(0, 1), (0, 1, 2, 3, 4, 5), (2, 3), (4, 5)]


@given(seed=st.integers(0, 10**6), p=st.integers(3, 40))
def test_pruning_keeps_the_clades_and_places_each_lost_tip(seed, p):
    rng = np.random.default_rng(seed)
    whole, leaves = Tree(random_parents(rng, p, 3)), rng.permutation(p)[: rng.integers(2, p)]
    tree, origin = whole.pruned(leaves)
    under, before = ancestors(tree.parents)[: len(leaves)], ancestors(whole.parents)
    np.testing.assert_array_equal(under, before[leaves][:, origin])
    assert {tuple(column) for column in under.T} == {tuple(column) for column in before[leaves].T if column.any()}
    for tip in np.setdiff1d(range(p), leaves):
        nearest = next(node for node in np.flatnonzero(before[tip]) if before[leaves, node].any())
        np.testing.assert_array_equal(under[:, tree.places[str(tip)]], before[leaves, nearest])
    np.testing.assert_array_equal(Tree(tree.parents).parents, tree.parents)


def test_ranks_from_fine_to_coarse_are_pointed_out():
    with pytest.warns(UserWarning, match="'lineage' is coarser than 'type'"):
        Tree.from_ranks(pd.DataFrame({"type": list("abcd"), "lineage": list("TTBB")}))


@pytest.mark.parametrize(
    ("parents", "message"),
    [([2, 2, 3, 2], "cycle"), ([-1, 0, 0], "first nodes"), ([5, 5, -1], "position"), ([0.5], "position")],
)
def test_bad_parents(parents, message):
    with pytest.raises(ValueError, match=message):
        Tree(parents)


@given(seed=st.integers(0, 10**6), p=st.integers(2, 200), max_rows=st.integers(2, 40))
def test_outline_shows_each_leaf_once_within_its_rows(seed, p, max_rows):
    rng = np.random.default_rng(seed)
    tree = Tree(random_parents(rng, p, 12))
    rows = outline(tree, rng.normal(size=p).round(), rng.dirichlet(np.ones(p)), max_rows).rows()
    assert sorted(np.concatenate([row.leaves for row in rows])) == list(range(p))
    assert len(rows) == p if p <= max_rows else len(rows) <= max_rows
