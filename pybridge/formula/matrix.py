"""From the terms of a formula to a design matrix, with R's treatment contrasts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from copy import copy
from itertools import product

import numpy as np

from pybridge.formula.expression import Expression, Lookup
from pybridge.formula.formula import Formula, Term, term_label
from pybridge.formula.values import Factor, Logical, Terms, Value
from pybridge.numerics.linalg import Array

INTERCEPT = "(Intercept)"


class ModelMatrix:
    """A factor's reference is its first level, unless `references` names another."""

    def __init__(
        self, formula: Formula, references: Mapping[Expression, int] | None = None
    ) -> None:
        self.formula, self.references = formula, references or {}
        self.has_intercept = formula.intercept and formula.pair != "Surv"
        self.names = [INTERCEPT] if self.has_intercept else []
        self.spans: dict[str, range] = {}
        self._codings = []
        for term, contrasts in zip(formula.terms, _contrasts(formula), strict=True):
            coding = list(map(self._kept_levels, term, contrasts))
            labels = list(map(_labels, term, coding))
            names = [":".join(reversed(parts)) for parts in product(*reversed(labels))]
            self.spans[term_label(term)] = range(len(self.names), len(self.names) + len(names))
            self.names += names
            self._codings.append(coding)

    def _kept_levels(self, variable: Expression, contrast: bool) -> list[int]:
        reference = self.references.get(variable, 0) if contrast else None
        return [j for j in range(len(variable.categories)) if j != reference]

    def restricted_to(self, terms: Collection[Term]) -> ModelMatrix:
        """Some of the terms, coded as they are among all, with no intercept."""
        part, kept = copy(self), [j for j, t in enumerate(self.formula.terms) if t in terms]
        part.formula = self.formula.with_terms(self.formula.terms[j] for j in kept)
        part.has_intercept, part.names, part.spans = False, [], {}
        part._codings = [self._codings[j] for j in kept]
        for label in map(term_label, part.formula.terms):
            part.spans[label] = range(len(part.names), len(part.names) + len(self.spans[label]))
            part.names += [self.names[j] for j in self.spans[label]]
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

        x = np.empty((sets, len(self.names), rows))
        if self.has_intercept:
            x[:, 0] = 1.0
        for term, coding, span in zip(
            self.formula.terms, self._codings, self.spans.values(), strict=True
        ):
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


def _labels(variable: Expression, kept: list[int]) -> list[str]:
    if not variable.categories or (variable.logical and kept == [1]):
        return [variable.label + suffix for suffix in variable.suffixes]
    return [f"{variable.label}[{variable.categories[j]}]" for j in kept]


def _encode(value: Value, levels: list[int]) -> Array:
    if isinstance(value, Factor | Logical):
        codes = value.codes[:, None]
        return (codes == np.array(levels)[:, None]) + 0 * codes  # NaN stays NaN.
    return value.values if isinstance(value, Terms) else value[:, None]


def _averaged(block: Array, value: Value) -> Array:
    if isinstance(value, Factor | Logical):
        mean = block.any(axis=-1, keepdims=True) / len(np.unique(value.codes))
    else:
        mean = block.mean(axis=-1, keepdims=True)
    return np.broadcast_to(mean, block.shape)
