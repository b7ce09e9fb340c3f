"""What the user asks of a design: levels against levels, a coefficient, or any difference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ... import _kinds
from ..._differential import Contrast, Design, UntestableError
from ..._report import some
from . import formula

if TYPE_CHECKING:
    from formulaic import SimpleFormula

REST = "rest"
MAX_CONTRASTS = 200


@dataclass(frozen=True)
class Question:
    """A contrast about some `variables`: the `levels` of one against its `references`, or `columns` of the model."""

    variables: list[str]
    title: str
    columns: list[int] = field(default_factory=list)
    any_difference: bool = False
    levels: list[Any] = field(default_factory=list)
    references: list[Any] | None = None  # None for all other levels


def named(contrast: Any) -> dict[str, Any]:
    """Give each contrast its name. A single one has the empty name."""
    if not isinstance(contrast, Mapping):
        return {"": contrast}
    contrasts = {str(name): each for name, each in contrast.items()}
    if not 0 < len(contrasts) == len(contrast) <= MAX_CONTRASTS or "" in contrasts:
        raise ValueError(f"A dict as `contrast` holds 1 to {MAX_CONTRASTS} contrasts, each under a name of its own.")
    return contrasts


class Model:
    """A formula evaluated on the samples, to which questions are put."""

    def __init__(self, terms: SimpleFormula, samples: pd.DataFrame, contrasts: Mapping[str, Any]) -> None:
        slopes = [each if isinstance(each, str) else _three_parts(each)[0] for each in contrasts.values()]
        self._evaluated = evaluated = formula.evaluate(terms, samples, slopes)
        self.data, self._matrix = evaluated.data, evaluated.matrix.to_numpy()
        self._terms: dict[frozenset[str], list[int]] = {}
        for term, columns in evaluated.spec.term_indices.items():
            self._terms.setdefault(frozenset(formula.variables([term], samples.columns)), []).extend(columns)
        self._at_level: dict[tuple[str, Any], np.ndarray] = {}
        self.questions = {
            name: self._by_name(each) if isinstance(each, str) else self._by_levels(*_three_parts(each))
            for name, each in contrasts.items()
        }

    def design(self, rows: np.ndarray, subjects: np.ndarray | None) -> Design:
        """Restrict the model to some samples."""
        if not len(rows):
            raise UntestableError("no sample is left")
        return Design.of(self._matrix[rows], self._terms, subjects)

    def contrast(self, name: str, design: Design, rows: np.ndarray) -> Contrast | str:
        """Put a question to those samples, or say why they cannot answer it."""
        try:
            return self._pose(self.questions[name], design, rows)
        except UntestableError as error:
            return str(error)

    @property
    def contents(self) -> str:
        """A sentence that lists what can be asked."""
        terms = [str(term) for term in self._evaluated.spec.terms if str(term) != "1"]
        return f"The terms are {some(terms, 20)}, and the coefficients {some(self._evaluated.matrix.columns, 20)}."

    def _pose(self, question: Question, design: Design, rows: np.ndarray) -> Contrast:
        cells = np.zeros(len(rows), np.int64)
        for name in question.variables:
            # A slope has no cells: its sides are the samples above and below the mean.
            if question.any_difference or question.levels or self._holds_labels(name):
                cells = pd.factorize(cells * len(rows) + pd.factorize(self.data[name].iloc[rows])[0])[0]
        if question.any_difference:
            return design.any_difference(question.columns, cells)
        if not question.levels:
            return design.linear(np.isin(np.arange(self._matrix.shape[1]), question.columns).astype(float), cells)
        (name,) = question.variables
        values = self.data[name].to_numpy(object)[rows]
        references = question.references or [each for each in pd.unique(values) if each not in question.levels]
        if absent := [each for each in (*question.levels, *(references or [REST])) if each not in values]:
            raise UntestableError(f"no sample of {some(absent)} is left")
        above, below = (
            np.mean([self._as_if(name, level)[rows].mean(axis=0) for level in side], axis=0)
            for side in (question.levels, references)
        )
        sides = np.isin(values, np.array(question.levels, object)) * 1 - np.isin(values, np.array(references, object))
        return design.linear(above - below, cells, sides)

    def _as_if(self, name: str, level: Any) -> np.ndarray:
        """Return the model matrix with every sample at one level."""
        if (name, level) not in self._at_level:
            alike, row = self.data.copy(), np.argmax(self.data[name].to_numpy(object) == level)
            alike[name] = self.data[name].array.take(np.full(len(alike), row))
            self._at_level[name, level] = self._evaluated.on(alike).to_numpy()
        return self._at_level[name, level]

    def _holds_labels(self, name: str) -> bool:
        spec = self._evaluated.spec
        coded = {str(variable) for factor in spec.factor_contrasts for variable in spec.factor_variables[factor]}
        return name in coded or _kinds.kind(self.data[name]) == "labels" or self.data[name].nunique() <= 2

    def _by_name(self, name: str) -> Question:
        try:
            position = self._evaluated.position(name)
        except KeyError:
            return self._by_term(name)
        variables = next(variables for variables, columns in self._terms.items() if position in columns)
        return Question(sorted(variables), f"per unit of {name}", [position])

    def _by_term(self, name: str) -> Question:
        try:
            wanted = {name} if name in self.data else set(formula.variables(formula.parse(name), self.data))
        except ValueError:
            wanted = set()
        is_column = len(wanted) == 1 and wanted <= set(self.data)
        if not wanted or not (is_column or frozenset(wanted) in self._terms) or "[T." in name:
            raise KeyError(
                f"{name!r} is no term or coefficient of the design. {self.contents} To compare two levels, pass "
                "`(column, level, reference)`."
            )
        terms = [variables for variables in self._terms if wanted <= variables]
        columns = [column for variables in terms for column in self._terms[variables]]
        if is_column and len(terms) == 1 and len(levels := self.data[min(wanted)].sort_values().unique()) == 2:
            return self._by_levels(min(wanted), levels[1], levels[0])
        if len(columns) == 1:
            return self._by_name(self._evaluated.matrix.columns[columns[0]])
        return Question(sorted(wanted.union(*terms)), f"any difference by {name}", columns, any_difference=True)

    def _by_levels(self, name: str, level: Any, reference: Any) -> Question:
        if name not in self.data.columns:
            raise KeyError(
                f"The contrast's column {name!r} is not in `design`, which reads {some(list(self.data), 20)}. Add it."
            )
        values = self.data[name]
        if name in map(str, self._evaluated.spec.factors) and not self._holds_labels(name):
            raise ValueError(
                f"`obs[{name!r}]` holds numbers, so `design` fits one slope through all of them. If they are labels, "
                f"write `C({name})` in `design`. For the slope, pass `contrast={name!r}`."
            )
        known = values.sort_values().unique().tolist()
        is_rest = isinstance(reference, str) and reference == REST and REST not in known
        levels, references = _find(level, known, name), None if is_rest else _find(reference, known, name)
        if not levels or references == [] or set(levels) & set(references or ()):
            raise ValueError(f"The design does not tell {level!r} from {reference!r}. Name two different levels.")
        title = " over ".join(", ".join(map(str, side)) for side in (levels, references or [REST]))
        return Question([name], title, levels=levels, references=references)


def _three_parts(contrast: Any) -> tuple[str, Any, Any]:
    if not (pd.api.types.is_list_like(contrast) and len(parts := list(contrast)) == 3 and isinstance(parts[0], str)):
        raise ValueError(
            "`contrast` is `(column, level, reference)`, the name of a column, term or coefficient, or a dict of "
            f"those; got {contrast!r}."
        )
    return str(parts[0]), parts[1], parts[2]


def _find(side: Any, known: list[Any], name: str) -> list[Any]:
    """Match levels by value or by spelling, so that "1" finds 1 and 1.0."""
    spellings = {spelling: level for level in known for spelling in (str(level).removesuffix(".0"), str(level))}
    levels = []
    for level in side if pd.api.types.is_list_like(side) else [side]:
        if level not in known and str(level) not in spellings:
            raise KeyError(f"No sample has {str(level)!r} as its {name!r}. The levels are {some(known, 20)}.")
        levels.append(known[known.index(level)] if level in known else spellings[str(level)])
    return list(dict.fromkeys(levels))
