"""A formula and a contrast, as a model matrix and a vector over its columns."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from ..._report import some

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from formulaic import ModelSpec

NAME = re.compile(r"`([^`]+)`|(?<![\w.'\"])(\w+)(?![\w.(=])")  # in backticks, or no function, text or keyword
EXAMPLE = '`design` is a formula such as "~ donor + condition", with backticks around a name that has spaces'


@dataclass(frozen=True)
class Question:
    """Samples × coefficients, and for each sample what the contrast adds to its row.

    Where two levels are compared, `sides` marks the samples of each, the reference first.
    """

    matrix: np.ndarray
    contrasts: np.ndarray
    sides: pd.DataFrame | None = None


def parse(design: str) -> SimpleFormula:
    """Read a formula that has only a right-hand side."""
    if not isinstance(design, str):
        raise TypeError(f"{EXAMPLE}; got {type(design).__name__}.")
    if "|" in design:
        raise ValueError("`design` takes no random effect. Leave it out, and name its column as `subject=`.")
    try:
        formula = Formula(design)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read {design!r}: {str(error).splitlines()[0]} {EXAMPLE}.") from None
    if not isinstance(formula, SimpleFormula):
        raise ValueError(f"Leave out what precedes '~': the counts are the response. {EXAMPLE}.")
    return formula


def variables(formula: SimpleFormula, columns: Collection[str]) -> list[str]:
    """Name the columns that a formula reads. formulaic's own list lacks those inside `scale`, `bs` and their like."""
    factors = [factor for term in formula for factor in term.factors]
    plain = {factor.expr for factor in factors if factor.eval_method is factor.EvalMethod.LOOKUP}
    calls = " ".join(factor.expr for factor in factors if factor.eval_method is factor.EvalMethod.PYTHON)
    return sorted(plain | {quoted or bare for quoted, bare in NAME.findall(calls) if (quoted or bare) in columns})


def pose(formula: SimpleFormula, contrast: str | Sequence[Any], samples: pd.DataFrame) -> Question:
    """Evaluate the formula on samples without missing values."""
    data = pd.DataFrame(
        {name: _typed(samples[name]) for name in variables(formula, samples.columns)}, index=samples.index
    )
    try:
        with np.errstate(all="ignore"):
            frame = formula.get_model_matrix(data, context={}, na_action="ignore")
    except FormulaicError as error:
        raise ValueError(f"Cannot evaluate `design`: {error}") from None
    matrix, names = frame.to_numpy(np.float64), list(frame.columns)
    if (bad := ~np.isfinite(matrix)).any():
        raise ValueError(
            f"{some(frame.columns[bad.any(axis=0)])} of `design` is not finite for "
            f"{some(samples.index[bad.any(axis=1)])}. Change the term, or remove those samples."
        )
    if not isinstance(contrast, str):
        return _between_levels(contrast, samples, data, matrix, frame.model_spec)
    if contrast not in names:
        raise KeyError(
            f"{contrast!r} is no coefficient of the design, which has {some(names, 20)}. To compare two levels, pass "
            "`(column, level, reference)`."
        )
    return Question(matrix, np.broadcast_to(np.eye(len(names))[names.index(contrast)], matrix.shape))


def _typed(values: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(np.float64 if pd.api.types.is_float_dtype(values) else np.int64)
    if pd.api.types.is_datetime64_any_dtype(values) or pd.api.types.is_timedelta64_dtype(values):
        raise TypeError(f"The column {values.name!r} holds times. Convert them to numbers, such as days, or to labels.")
    return pd.Categorical(values.infer_objects()).remove_unused_categories()


def _between_levels(
    contrast: Sequence[Any], samples: pd.DataFrame, data: pd.DataFrame, matrix: np.ndarray, spec: ModelSpec
) -> Question:
    if np.shape(contrast) != (3,):
        raise ValueError(f"`contrast` is `(column, level, reference)` or the name of a coefficient; got {contrast!r}.")
    name, level, reference = contrast
    if name not in data.columns:
        raise KeyError(
            f"The contrast's column {name!r} is not in `design`, which reads {some(list(data), 20)}. Add it."
        )
    if name in map(str, spec.factors) and pd.api.types.is_numeric_dtype(data[name]) and data[name].nunique() > 2:
        raise ValueError(
            f"`obs[{name!r}]` holds numbers, so `design` fits one slope through all of them. If they are labels, write "
            f"`C({name})` in `design`. For the slope, pass `contrast={name!r}`."
        )
    values, sides, rows = samples[name], {}, []
    for side in (reference, level):
        found = (values.astype(object) == side) | (values.astype(str) == str(side))
        if not found.any():
            raise KeyError(f"No sample has {str(side)!r} as its {name!r}. The levels are {some(values.unique(), 20)}.")
        sides[str(side)] = found.to_numpy()
        alike = data.copy()
        alike[name] = data[name].array.take(np.full(len(data), found.to_numpy().argmax()))
        rows.append(spec.get_model_matrix(alike, context={}).to_numpy(np.float64))
    if np.array_equal(*rows):
        raise ValueError(f"The design does not tell {level!r} from {reference!r}. Name two different levels.")
    return Question(matrix, rows[1] - rows[0], pd.DataFrame(sides))
