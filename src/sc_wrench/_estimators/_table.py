"""The methods, by name."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from .._report import some

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ._estimate import Estimate


@dataclass(frozen=True)
class Method:
    """Where to find `estimator(counts, groups, rng, **options)`, whose keyword-only parameters are its options.

    An estimator is given no empty cell, and one group where the user gave none, unless it is `self_sufficient`.
    One that needs more than counts names a function `inputs(adata, counts, **options)`, which takes the user's options
    in its place and returns the estimator's.
    """

    name: str
    location: str
    streams: bool = True
    self_sufficient: bool = False
    inputs: str | None = None

    @property
    def estimator(self) -> Callable[..., Estimate]:
        """The function, imported at first use."""
        return resolve_name(f"{__package__}.{self.location}")

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Complete the user's options with their defaults, refusing any that this method does not take."""
        parameters = inspect.signature(resolve_name(self.inputs) if self.inputs else self.estimator).parameters
        defaults = {name: p.default for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
        if unknown := [name for name in given if name not in defaults]:
            takes = f"its options are {some(list(defaults), 20)}" if defaults else "it has no options"
            raise TypeError(f"Method {self.name!r} does not take {some(unknown)}; {takes}.")
        return defaults | dict(given)


METHODS = {
    method.name: method
    for method in (
        Method("robust", "robust:estimate", self_sufficient=True, inputs="sc_wrench._anndata.covariates:inputs"),
        Method("w0", "published:w0", self_sufficient=True),
        Method("w1", "published:w1", self_sufficient=True),
        Method("w2", "published:w2", self_sufficient=True),
        Method("w3", "published:w3", self_sufficient=True),
        Method("variance_median", "variance_median:estimate"),
        Method("hurdle_median", "hurdle_median:estimate"),
        Method("hurdle_matching", "hurdle_matching:estimate", streams=False),
        Method("spike_in", "spike_in:estimate", self_sufficient=True, inputs="sc_wrench._anndata.spike_ins:inputs"),
        Method("total", "total:estimate"),
        Method("tmm", "tmm:estimate"),
        Method("deseq", "deseq:estimate"),
        Method("poscounts", "poscounts:estimate"),
        Method("css", "css:estimate"),
        Method("clr", "clr:estimate"),
        Method("pooling", "pooling:estimate", streams=False),
    )
}
# Apart from the others, which all run without options.
LOAD = Method("load", "load:estimate", self_sufficient=True, inputs="sc_wrench._anndata.measured:load_inputs")


def method_named(name: str) -> Method:
    """Look a method up, in any letter case."""
    methods = METHODS | {LOAD.name: LOAD}
    if str(name).lower() not in methods:
        raise ValueError(f"There is no method {name!r}. Choose one of {some(list(methods), len(methods))}.")
    return methods[name.lower()]
