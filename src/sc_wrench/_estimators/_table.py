"""The methods, by name."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._report import some
from . import (
    clr,
    css,
    deseq,
    hurdle_matching,
    hurdle_median,
    load,
    pooling,
    poscounts,
    robust,
    spike_in,
    tmm,
    total,
    variance_median,
)
from ._estimate import Estimator
from .published import Wrench

MethodName = Literal[
    "robust", "w0", "w1", "w2", "w3", "variance_median", "hurdle_median", "hurdle_matching", "spike_in", "load",
    "total", "tmm", "deseq", "poscounts", "css", "clr", "pooling",
]  # fmt: skip


@dataclass(frozen=True)
class Method:
    """An estimator, and the input that it can take."""

    name: MethodName
    estimator: Estimator
    streams: bool = True
    admits_missing_labels: bool = False

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Complete the user's options with their defaults, refusing any that this method does not take."""
        parameters = inspect.signature(self.estimator).parameters
        defaults = {name: p.default for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
        if unknown := [name for name in given if name not in defaults]:
            takes = f"its options are {some(list(defaults), 20)}" if defaults else "it has no options"
            raise TypeError(f"Method {self.name!r} does not take {some(unknown)}; {takes}.")
        return defaults | dict(given)


DEFAULT_METHOD = Method("robust", robust.estimate, admits_missing_labels=True)
METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        DEFAULT_METHOD,
        Method("w0", Wrench("w0")),
        Method("w1", Wrench("w1")),
        Method("w2", Wrench("w2")),
        Method("w3", Wrench("w3")),
        Method("variance_median", variance_median.estimate),
        Method("hurdle_median", hurdle_median.estimate),
        Method("hurdle_matching", hurdle_matching.estimate, streams=False),
        Method("spike_in", spike_in.estimate),
        Method("load", load.estimate),
        Method("total", total.estimate),
        Method("tmm", tmm.estimate),
        Method("deseq", deseq.estimate),
        Method("poscounts", poscounts.estimate),
        Method("css", css.estimate),
        Method("clr", clr.estimate),
        Method("pooling", pooling.estimate, streams=False),
    )
}


def method_named(name: str) -> Method:
    """Look a method up, in any letter case."""
    if str(name).lower() not in METHODS:
        raise ValueError(f"There is no method {name!r}. Choose one of {some(list(METHODS), len(METHODS))}.")
    return METHODS[name.lower()]
