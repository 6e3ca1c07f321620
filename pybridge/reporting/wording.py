"""Columns, coefficients and lists in running text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, term_label
from pybridge.formula.matrix import ModelMatrix
from pybridge.formula.parameters import Parameter, Part
from pybridge.models.estimands.effects import Effects
from pybridge.models.estimates import Derived, Estimates
from pybridge.text import listed

_LONGEST_LIST = 200


class Names:
    """The user's labels for columns, and so for the coefficients that are made of them."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = labels
        self._terms: dict[str, str] = {}

    def learn(self, parts: Iterable[object]) -> None:
        """The wording of the coefficients of any formulas and estimates among `parts`."""
        for part in parts:
            if isinstance(part, Derived) and isinstance(part.estimand, Effects):
                name = part.estimand.column.name
                self._terms |= {t: t.replace(name, self.column(name), 1) for t in part.terms}
            model = ModelMatrix(part) if isinstance(part, Formula) else part
            if isinstance(model, Estimates | ModelMatrix):
                for parameter in model.parameters:
                    if parameter.parts and parameter.name not in self._terms:
                        self._learn(parameter)

    def _learn(self, parameter: Parameter) -> None:
        variables = {variable.label: self._variable(variable) for variable in parameter.term}
        self._terms |= variables
        self._terms[term_label(parameter.term)] = " × ".join(variables.values())
        words = " × ".join(map(self._part, parameter.parts))
        equation = f"{parameter.equation}: " if parameter.equation else ""
        self._terms[parameter.name] = equation + words

    def column(self, name: str) -> str:
        return self._labels.get(name) or name

    def columns(self, names: Iterable[str]) -> str:
        return series(map(self.column, names))

    def term(self, name: str) -> str:
        """A coefficient, a term or a variable of a formula, with its labels and levels."""
        return self._terms.get(name) or self.column(name)

    def _variable(self, variable: Expression) -> str:
        is_factor = variable.functions == {"factor"} and variable.is_factor_of(variable.columns[0])
        return self.column(variable.columns[0] if is_factor else variable.label)

    def _part(self, part: Part) -> str:
        detail = part.suffix if part.level is None else f": {part.level}"
        return self._variable(part.variable) + detail


def effects(estimates: Estimates) -> pd.DataFrame:
    """The rows of the table that are estimable effects, not intercepts or thresholds."""
    table = estimates.tidy()
    return table[table["term"].isin(estimates.slopes) & np.isfinite(table["conf_low"])]


def series(items: Iterable[object]) -> str:
    return listed(items, quote="", most=_LONGEST_LIST)


def lower_first(text: str) -> str:
    """For the middle of a sentence. An opening abbreviation stays as it is."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def one_line(heading: str) -> str:
    """Each line as a sentence."""
    return ". ".join(heading.splitlines()).replace(".. ", ". ")
