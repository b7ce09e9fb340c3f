"""The one rule for what a feature is: a measurement of some modality, or a control that was added to the assay."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from ..._labels import column

# The patterns are for names in lower case, each between two line breaks. A literal start makes a search fast.
ERCC_ID = r"ercc[-_. ]\d{5}(?!\d)"
# As MERSCOPE, Xenium, CosMx and GeoMx name the probes and codewords that match no transcript.
CONTROL_PROBE = (
    r"\n(?:(?:blank|neg(?:ative)?[-_. ]?control[-_. ]?(?:probe|codeword)|(?:unassigned|deprecated)[-_. ]?codeword"
    r"|intergenic[-_. ]region|negprb|negative|systemcontrol|falsecode)[-_. ]?\d|negprobe|antisense[-_])"
)
# The reads that HTSeq and STAR could not assign, which they list like genes.
UNASSIGNED = r"\n(?:__(?:no_feature|ambiguous|too_low|not_aligned|alignment_not)|n_(?:unmapped|multimap|nofeat|ambig))"
# What names tell where `var` does not, as after `anndata.concat`. The keys are Cell Ranger's types.
MODALITY_NAMES = {
    "Antibody Capture": ("totalseq", r"\n(?:adt|prot)(?:_|-[a-z])", r"adt(?<=[-_]adt)\n", r"prot(?<=[-_]prot)\n"),
    "Multiplexing Capture": (r"\n(?:hto[-_]?\d|hashtag|cmo\d{3})",),
    "Peaks": (r"\nchr\w+[-:]\d+-\d",),
}
# Names of columns and kinds of feature are compared by their letters alone.
KIND_COLUMNS = "featuretypes", "featuretype", "modality"
GENE_KINDS = {"geneexpression", "gex", "rna"}
CONTROL_KIND = "negativecontrol|negcontrol|genomiccontrol|codeword|blank|spike|^ercc$"
OTHER_KINDS = {
    *("antibodycapture", "antibody", "antibodies", "adt", "ab", "protein", "prot", "proteinexpression"),
    *("antigencapture", "crisprguidecapture", "crispr", "guide", "grna", "sgrna", "gdo"),
    *("multiplexingcapture", "hto", "hashtag", "cmo", "custom", "peaks", "atac"),
}
GENES = "genes"


@dataclass(frozen=True)
class Kinds:
    """Masks over the features. Each is in one of the `modalities`, and the `controls` are in the first."""

    modalities: dict[str, np.ndarray]  # genes first or, without any, the modality of most features
    controls: np.ndarray

    @property
    def endogenous(self) -> np.ndarray:
        """The features that set the scale unless the user chooses others."""
        return next(iter(self.modalities.values())) & ~self.controls

    def beside(self, used: np.ndarray) -> dict[str, np.ndarray]:
        """Return the modalities with none of the features `used`, which therefore need factors of their own."""
        return {name: members for name, members in self.modalities.items() if not (members & used).any()}

    def sharing(self, used: np.ndarray) -> np.ndarray:
        """Mark the features whose scale those `used` set."""
        return ~np.any([np.zeros_like(used), *self.beside(used).values()], axis=0)


def read_kinds(adata: AnnData) -> Kinds:
    """Sort the features by their names, and by the columns of `var` that give their type."""
    lines = _as_lines(adata)
    controls = _matching(lines, ERCC_ID, CONTROL_PROBE, UNASSIGNED)
    by_name = {} if has_feature_kinds(adata) else MODALITY_NAMES
    others = {label: _matching(lines, *patterns) for label, patterns in by_name.items()}
    for name in _kind_columns(adata):
        labels = column(adata.var, name, "var")
        kinds = {label: _letters(label) for label in labels.dropna().unique()}
        # Where no kind says "genes", as among CELLxGENE's biotypes, only kinds known to be something else are marked.
        names_genes = GENE_KINDS.intersection(kinds.values())
        for label, kind in kinds.items():
            if re.search(CONTROL_KIND, kind):
                controls = controls | labels.isin([label]).to_numpy(bool)
            elif kind in OTHER_KINDS or (names_genes and kind not in GENE_KINDS):
                others[label] = labels.isin([label]).to_numpy(bool)
    modalities: dict[str, np.ndarray] = {}
    rest = ~controls
    for label, members in sorted(others.items(), key=lambda item: -item[1].sum()):
        if (members := members & rest).any():
            name = re.sub(r"\W+", "_", str(label).lower()).strip("_")
            modalities[name], rest = modalities.get(name, False) | members, rest & ~members
    main = GENES if rest.any() or not modalities else next(iter(modalities))
    return Kinds({main: modalities.pop(main, False) | rest | controls} | modalities, controls)


def ercc_mask(adata: AnnData) -> np.ndarray:
    """Find ERCC spike-ins by their five-digit ids. The genes ERCC1 and ercc-1 are not among them."""
    return _matching(_as_lines(adata), ERCC_ID)


def has_feature_kinds(adata: AnnData) -> bool:
    """Tell whether `var` says what kind of feature each column is."""
    return bool(_kind_columns(adata))


def _kind_columns(adata: AnnData) -> list[str]:
    return [name for name in adata.var.columns if _letters(name) in KIND_COLUMNS]


def _as_lines(adata: AnnData) -> str:
    """Join the names, which are searched several times as fast in one text."""
    names = adata.var_names.astype(str).fillna("").tolist()
    lines = "\n".join(["", *names, ""])
    if lines.count("\n") > len(names) + 1:
        lines = "\n".join(["", *(name.replace("\n", " ") for name in names), ""])
    return lines.lower()


def _matching(lines: str, *patterns: str) -> np.ndarray:
    found = np.zeros(lines.count("\n") - 1, bool)
    line, searched = -1, 0
    for start in sorted(match.start() + 1 for pattern in patterns for match in re.finditer(pattern, lines)):
        line, searched = line + lines.count("\n", searched, start), start
        found[line] = True
    return found


def _letters(name: object) -> str:
    return re.sub("[^a-z]", "", str(name).lower())
