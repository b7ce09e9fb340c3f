"""A count table and a sample sheet, as an AnnData."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._report import info, some, warn
from . import _parts, _sheet, _values
from ._grid import Source, read_grid
from ._layout import locate, locate_alone
from ._lineages import at_one_rank, rank_columns
from ._parts import Parts


def read_counts(
    table: Source,
    metadata: Source | None = None,
    *,
    depth: str | None = None,
    rank: str | None = None,
    skip_unlisted: bool = False,
    encoding: str = "utf-8",
) -> AnnData:
    """Read a table of counts and its sample sheet. See :doc:`/inputs`.

    Takes plain CSV or TSV and the tables of QIIME, featureCounts and MetaPhlAn, compressed or not, with any title or
    comment lines. A cell that is no count, a repeated sample, or one that the sheet lacks is an error. A warning names
    samples that the table lacks, repeated features, and rows of totals, which go to `obs`.

    Parameters
    ----------
    table
        A path or a DataFrame, with samples in rows or in columns.
    metadata
        The sample sheet, as a path or a DataFrame. Its ids say which rows or columns are samples. They are text, so
        `007` is not `7`; a column named after a file, such as `bam/s1.bam`, matches `s1`. QIIME 2's `#q2:types` line is
        followed, and `NA` is missing. Without a sheet, the table must name its ids, as `#OTU ID`, `Geneid` or `sample`.
    depth
        For a table of percentages or proportions, the sheet's column of read depths. By default the only one that is
        named so. Counts are the shares of it, rounded.
    rank
        For a table that lists every rank, as MetaPhlAn's does, the one to keep. By default `"species"`. Reads that are
        not resolved that far are counted in `obs["unassigned"]`.
    skip_unlisted
        Leave out the table's samples that the sheet lacks, with a warning.
    encoding
        That of the files.

    Returns
    -------
    Samples × features, in the table's order, and sparse if most counts are zero. `obs` has the sheet. `var` has the
    table's other columns, and a column for each rank of its lineages.

    Examples
    --------
    >>> import pandas as pd, sc_wrench as sw
    >>> table = pd.DataFrame({"s1": [5, 0], "s2": [3, 9], "taxonomy": "k__Bacteria; p__Firmicutes"}, ["otu1", "otu2"])
    >>> adata = sw.read_counts(table, metadata=pd.DataFrame({"sample": ["s2", "s1"], "diet": ["fat", "chow"]}))
    >>> adata.obs["diet"].tolist(), adata.var["phylum"].tolist()
    (['chow', 'fat'], ['Firmicutes', 'Firmicutes'])
    """
    grid = _parts.without_comments(read_grid(table, "table", encoding))
    _parts.check_widths(grid)
    if metadata is None:
        parts = _parts.cut(grid, locate_alone(grid), None, skip_unlisted=skip_unlisted)
    else:
        rows, types = _sheet.without_comments(read_grid(metadata, "sample sheet", encoding, as_text=True))
        layout = locate(grid, rows)
        sheet = _sheet.indexed(rows, layout.sheet_column)
        parts = _parts.cut(grid, layout, sheet, skip_unlisted=skip_unlisted)
        described = _sheet.with_types(sheet.loc[parts.obs.index], types, is_text=not isinstance(metadata, pd.DataFrame))
        parts = parts._replace(obs=_parts.joined(described, parts.obs))
    del grid
    values, obs, var = _as_counts(parts, depth, rank)
    if not isinstance(table, pd.DataFrame):
        _values.check_thousands(values)
    var = var.assign(**{name: ranks for name, ranks in rank_columns(var).items() if name not in var})
    return AnnData(_values.compact(values), obs=obs, var=var.set_axis(_unique(var.index)))


def _as_counts(parts: Parts, depth: str | None, rank: str | None) -> Parts:
    """Count each read once: without totals, at one rank, and in reads rather than shares."""
    nested = at_one_rank(parts.var.index, parts.values, rank)
    if nested is None and (marked := _values.summaries(parts.values, parts.var.index)).any():
        warn(f"The table's {some(parts.var.index[marked])} is a total, not a feature. It is kept in `obs`.")
        parts = parts.moved_to_obs(marked)
    values, obs, var = parts
    if nested is None:
        totals = values.sum(axis=1, dtype=np.float64)
    else:
        kept, is_top = nested
        totals = values[:, is_top & ~var.index.str.fullmatch(_values.TOTAL)].sum(axis=1, dtype=np.float64)
        values, var = values[:, kept], var[kept]
        info(f"    keeping the {len(var):,} of {len(kept):,} clades that are at one rank")
    whole = _values.whole_of(totals, parts.values, is_expected=depth is not None)
    reads = np.ones(len(obs)) if whole is None else _values.read_depths(obs, depth) / whole
    if nested is not None:
        left = np.maximum(totals - values.sum(axis=1), 0)
        obs = _parts.joined(obs, pd.DataFrame({"unassigned": np.rint(left * reads)}, obs.index))
    return Parts(values if whole is None else np.rint(values * reads[:, None]), obs, var)


def _unique(features: pd.Index) -> pd.Index:
    if (features == "").any():
        place = np.argmax(features == "")
        raise ValueError(
            f"The table has counts without an id, {f'after {features[place - 1]!r}' if place else 'at its start'}. "
            "Name that feature, or delete it."
        )
    if features.has_duplicates:
        warn(f"The table has {some(features[features.duplicated()].unique())} more than once. Numbering the repeats.")
    return make_index_unique(features)
