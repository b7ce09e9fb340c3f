"""A design's formula: read it, find its columns, and evaluate it on samples."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, Token
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.variables import get_expression_variables

from ... import _kinds
from ..._labels import column
from ..._report import some, warn

if TYPE_CHECKING:
    from collections.abc import Collection

    from formulaic import ModelSpec

EXAMPLE = '`design` is a formula such as "~ donor + condition", with backticks around a name that has spaces'
ARITHMETIC = "log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos"
TRANSFORMS = "C", "I", "Q", "bs", "cr", "cs", "cc", "poly", "scale", "center", "standardize", *ARITHMETIC
ADMITTED = {
    *TRANSFORMS,
    *(f"np.{name}" for name in (*ARITHMETIC, "pi", "power", "square", "minimum", "maximum", "clip", "where")),
    *(f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")),
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
}
SYNTAX = ast.Expression, ast.Constant, ast.Name, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Compare
FROM_R = {
    "factor": "`C(column)`",
    "as.factor": "`C(column)`",
    "relevel": "`C(column, contr.treatment('reference'))`",
    "ns": "`cr(column, df=3)`",
}


@dataclass(frozen=True)
class ModelMatrix:
    """A formula evaluated on samples. `data` has the columns that it reads: categorical, boolean or numeric."""

    matrix: pd.DataFrame  # samples × coefficients
    data: pd.DataFrame
    spec: ModelSpec

    def on(self, data: pd.DataFrame) -> pd.DataFrame:
        """Evaluate the same design, with its levels, knots and scales, on an altered copy of `data`."""
        return _materialize(self.spec, data)[0]

    def position(self, coefficient: str) -> int:
        """Find a coefficient by its name. That of a boolean column is `b` or `b[T.True]`."""
        names = [name.replace("[T.True]", "") for name in self.matrix.columns]
        if (name := coefficient.replace("[T.True]", "")) not in names:
            raise KeyError(
                f"{coefficient!r} is no coefficient of the design, which has {some(self.matrix.columns, 20)}. To "
                "compare two levels, pass `(column, level, reference)`."
            )
        return names.index(name)


def parse(design: str) -> SimpleFormula:
    """Read a formula that has only a right-hand side, and calls nothing but the transforms that designs need."""
    if not isinstance(design, str):
        raise TypeError(f"{EXAMPLE}; got {type(design).__name__}.")
    try:
        for token in tokenize(design):  # first, since formulaic's parser evaluates parts of a call
            _check_token(token)
        _check_powers(DefaultFormulaParser().get_ast(design))
        formula = Formula(design)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read {design!r}: {str(error).splitlines()[0]} {EXAMPLE}.") from None
    if not isinstance(formula, SimpleFormula):
        raise ValueError(f"Leave out what precedes '~': the counts are the response. {EXAMPLE}.")
    return formula


def variables(formula: SimpleFormula, columns: Collection[str]) -> list[str]:
    """Name the columns that a formula reads, whether or not they are among `columns`."""
    return sorted({name for term in formula for factor in term.factors for name in _read_by(factor, columns)})


def evaluate(formula: SimpleFormula, samples: pd.DataFrame, slopes: Collection[str] = ()) -> ModelMatrix:
    """Evaluate a formula on samples without missing values. The columns in `slopes` are meant as numbers."""
    names = variables(formula, samples.columns)
    data = pd.DataFrame({name: _kinds.typed(column(samples, name)) for name in names}, index=samples.index)
    for factor in dict.fromkeys(factor for term in formula for factor in term.factors):
        for name in _read_by(factor, samples.columns):
            _check_use(data[name], factor, is_slope=name in slopes)
    matrix, spec = _materialize(formula, data)
    return ModelMatrix(matrix, data, spec)


def _check_use(values: pd.Series, factor: Factor, *, is_slope: bool) -> None:
    name = str(values.name)
    written = name if name.isidentifier() else f"`{name}`"
    if factor.expr.startswith("C("):
        _kinds.refuse_respelt(values)
        return
    _kinds.check_variable(values, f"write C({written}) in `design`")
    is_bare = factor.eval_method is Factor.EvalMethod.LOOKUP or factor.expr.startswith("Q(")
    if is_bare and not is_slope and _kinds.are_numbered_labels(values):
        warn(
            f"`obs[{name!r}]` holds whole numbers that look like labels, but `design` fits one slope through them. "
            f"Write C({written}) if they are labels, or I({written}) if they are measurements."
        )


def _materialize(design: SimpleFormula | ModelSpec, data: pd.DataFrame) -> tuple[pd.DataFrame, ModelSpec]:
    context = {name: getattr(np, name) for name in ARITHMETIC}
    try:
        with np.errstate(all="ignore"):
            frame = design.get_model_matrix(data.reset_index(drop=True), context=context, na_action="ignore")
        matrix = pd.DataFrame(frame.to_numpy(np.float64), data.index, list(frame.columns))
    except (FormulaicError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot evaluate `design`: {error}") from None
    if (bad := ~np.isfinite(matrix.to_numpy())).any():
        raise ValueError(
            f"{some(matrix.columns[bad.any(axis=0)])} of `design` is not finite for "
            f"{some(data.index[bad.any(axis=1)])}. Change the term, or remove those samples."
        )
    return matrix, frame.model_spec


def _read_by(factor: Factor, columns: Collection[str]) -> list[str]:
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return [factor.expr] if factor.eval_method is Factor.EvalMethod.LOOKUP else []
    aliases: dict[str, str] = {}
    code = _python(factor.expr, aliases)
    # Told of its own transforms, formulaic would lose the columns inside `scale` and `bs`.
    found = [str(name) for name in get_expression_variables(code, {}, aliases) if "value" in name.roles]
    calls = [node for node in ast.walk(code) if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q"]
    quoted = [str(part.value) for call in calls for part in call.args if isinstance(part, ast.Constant)]
    return sorted({*quoted, *(name for name in found if name in columns or name not in ADMITTED)})


def _python(expression: str, aliases: dict[str, str]) -> ast.Expression:
    return ast.parse(sanitize_variable_names(expression, {}, aliases, template="_quoted_{}"), mode="eval")


def _check_token(token: Token) -> None:
    if token.kind is Token.Kind.OPERATOR and "|" in token.token:
        raise ValueError("`design` takes no random effect. Leave it out, and name its column as `subject=`.")
    if token.kind is not Token.Kind.PYTHON:
        return
    if (function := token.token.partition("(")[0]) in FROM_R:
        raise ValueError(f"`design` has {token.token!r}, which is R. Write {FROM_R[function]}.")
    for node in ast.walk(_python(token.token, {})):
        if isinstance(node, ast.BitXor):
            raise ValueError(f"`^` is no power inside a call. Write {token.token.replace('^', '**')} in `design`.")
        if isinstance(node, ast.Attribute) and (name := ast.unparse(node)) not in ADMITTED:
            raise ValueError(f"`design` cannot use {name!r}. If that is a column, put backticks around it: `{name}`.")
        is_known = isinstance(node, ast.Attribute) or (
            isinstance(node, ast.Call) and ast.unparse(node.func) in ADMITTED
        )
        if isinstance(node, ast.expr) and not is_known and not isinstance(node, SYNTAX):
            raise ValueError(
                f"`design` cannot evaluate {ast.unparse(node)!r}. It admits arithmetic and {', '.join(TRANSFORMS)}. "
                "Compute anything else as a column of `adata.obs`."
            )


def _check_powers(node: ASTNode | Token | None) -> None:
    """Refuse `age^2` and `age:age`, which a formula reads as `age`."""
    if not isinstance(node, ASTNode):
        return
    if len(node.args) == 2 and all(isinstance(side, Token) for side in node.args):
        left, right = map(str, node.args)
        is_power = node.operator.symbol in ("^", "**")
        if is_power or (node.operator.symbol in ("*", ":") and left == right):
            raise ValueError(
                f"A formula reads {left}{node.operator.symbol}{right} as just {left}. For a power, write "
                f"I({left}**{right if is_power else 2}) in `design`."
            )
    for side in node.args:
        _check_powers(side)
