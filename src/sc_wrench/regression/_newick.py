"""Read a tree in Newick format."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

# What tree builders write in place of an inner node's name: support values, such as "0.98" or "95/100".
_SUPPORT = re.compile(r"[\d./eE+-]*")


def is_newick_text(source: object) -> bool:
    """Tell a tree that is written out from the name of a file."""
    return isinstance(source, str) and source.lstrip().startswith(("(", "[")) and source.rstrip().endswith((")", ";"))


def read_newick(source: str | PathLike[str]) -> tuple[list[int], list[str]]:
    """Return each node's parent and name, with the tips first. A node without a name gets an empty one."""
    import dendropy

    text = str(source) if is_newick_text(source) else Path(source).read_text(encoding="utf-8-sig", errors="replace")
    options = {"preserve_underscores": True, "suppress_leaf_node_taxa": True, "terminating_semicolon_required": False}
    try:
        trees = dendropy.TreeList.get(data=text, schema="newick", **options)
    except dendropy.utility.error.DataParseError as error:
        raise ValueError(f"The tree is not in Newick format: {error}. Export it as Newick.") from None
    except RecursionError:
        raise ValueError("The tree is nested too deeply to parse. Raise `sys.setrecursionlimit`.") from None
    if len(trees) != 1:
        raise ValueError(f"Expected one Newick tree, but found {len(trees)}. Write one to a file of its own.")
    nodes = sorted(trees[0].preorder_node_iter(), key=lambda node: not node.is_leaf())
    position = {node: k for k, node in enumerate(nodes)}
    names = [(node.label or "") if node.is_leaf() or not _SUPPORT.fullmatch(node.label or "") else "" for node in nodes]
    return [position.get(node.parent_node, -1) for node in nodes], names
