"""From the terms of a formula to a design matrix, with R's treatment contrasts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import product

import numpy as np

from pybridge.formula.expression import Expression, Lookup
from pybridge.formula.formula import Formula, Term
from pybridge.formula.parameters import INTERCEPT, Parameter, Part, Role
from pybridge.formula.values import Factor, Logical, Terms, Value
from pybridge.numerics.linalg import Array


class ModelMatrix:
    """A factor's reference is its first level, unless `references` names another."""

    def __init__(
        self, formula: Formula, references: Mapping[Expression, int] | None = None
    ) -> None:
        self.formula = formula
        self.references = references or {}
        self.has_intercept = formula.intercept and formula.pair != "Surv"
        self.parameters = [Parameter(INTERCEPT, Role.INTERCEPT)] if self.has_intercept else []
        self.spans: dict[Term, range] = {}
        self._codings: dict[Term, list[list[int]]] = {}
        for term, contrasts in zip(formula.terms, _contrasts(formula), strict=True):
            self._add(term, list(map(self._kept_levels, term, contrasts)))

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def _add(self, term: Term, coding: list[list[int]]) -> None:
        """As in R, the first variable's levels change fastest."""
        start = len(self.parameters)
        for backwards in product(*map(_parts, term[::-1], coding[::-1])):
            parts = backwards[::-1]
            self.parameters.append(Parameter(":".join(map(str, parts)), Role.SLOPE, parts))
        self.spans[term] = range(start, len(self.parameters))
        self._codings[term] = coding

    def _kept_levels(self, variable: Expression, contrast: bool) -> list[int]:
        reference = self.references.get(variable, 0) if contrast else None
        return [j for j in range(len(variable.categories)) if j != reference]

    def restricted_to(self, terms: Collection[Term]) -> ModelMatrix:
        """Some of the terms, coded as they are among all, with no intercept."""
        part = ModelMatrix(Formula((), (), intercept=False), self.references)
        part.formula = self.formula.with_terms(t for t in self.formula.terms if t in terms)
        for term in part.formula.terms:
            part._add(term, self._codings[term])
        return part

    def build(
        self, lookup: Lookup, sets: int, rows: int, averaged: Collection[Expression] = ()
    ) -> Array:
        """(sets, terms, rows), with NaN wherever a value is missing.

        An `averaged` variable has its mean in every row: for a factor, equal shares of its levels.
        """
        values = {variable: variable(lookup) for variable in self.formula.variables}

        def encoded(variable: Expression, kept: list[int]) -> Array:
            block = _encode(values[variable], kept)
            return _averaged(block, values[variable]) if variable in averaged else block

        x = np.empty((sets, len(self.parameters), rows))
        if self.has_intercept:
            x[:, 0] = 1.0
        for term, span in self.spans.items():
            coding = self._codings[term]
            block = encoded(term[0], coding[0])
            for variable, kept in zip(term[1:], coding[1:], strict=True):
                crossed = encoded(variable, kept)[:, :, None] * block[:, None]
                block = crossed.reshape(len(crossed), -1, rows)
            x[:, span.start : span.stop] = block
        return x


def _contrasts(formula: Formula) -> list[list[bool]]:
    """For each variable of each term: contrasts, or else an indicator for every level.

    R's rule: contrasts if an earlier term holds the rest of this one. With no intercept, the first
    factor of all gets every level.
    """
    needs_constant = not formula.intercept and formula.pair != "Surv"
    earlier: list[set[Expression]] = []
    found = []
    for term in formula.terms:
        contrasts = []
        for variable in term:
            rest = set(term) - {variable}
            if needs_constant and variable.categories:
                contrasts.append(False)
                needs_constant = False
            else:
                contrasts.append(not rest or any(rest <= other for other in earlier))
        found.append(contrasts)
        earlier.append(set(term))
    return found


def _parts(variable: Expression, kept: list[int]) -> list[Part]:
    if not variable.categories or (variable.logical and kept == [1]):
        return [Part(variable, suffix=suffix) for suffix in variable.suffixes]
    return [Part(variable, variable.categories[j]) for j in kept]


def _encode(value: Value, levels: list[int]) -> Array:
    if isinstance(value, Factor | Logical):
        codes = value.codes[:, None]
        return np.where(np.isnan(codes), np.nan, codes == np.array(levels)[:, None])
    return value.values if isinstance(value, Terms) else value[:, None]


def _averaged(block: Array, value: Value) -> Array:
    if isinstance(value, Factor | Logical):
        mean = block.any(axis=-1, keepdims=True) / len(np.unique(value.codes))
    else:
        mean = block.mean(axis=-1, keepdims=True)
    return np.broadcast_to(mean, block.shape)
