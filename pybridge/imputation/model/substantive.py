"""The analysis model, as far as imputation can be made compatible with it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.formula.events import event_indicator
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, Term, labels_of
from pybridge.formula.syntax import call, joined, written
from pybridge.numerics.families import CATEGORIES, Family

HAZARD = "(cumulative hazard)"


@dataclass(frozen=True, eq=False)
class Substantive:
    model: str
    """linear, logistic, count or Cox."""
    formula: Formula
    """Each offset is a term like any other: a wider model, which the analysis is a case of."""
    outcome: str
    """The column whose model this is; for a survival outcome, its status."""
    response: Expression | None
    """The function of that column that a linear model is for, if not the column itself."""
    labels: dict[Term, tuple[str, ...]]
    """The nonlinear terms and the offsets, as the plan names them."""
    event: float | None = None
    """The status that is the event, for a survival outcome."""

    @staticmethod
    def of(
        formula: Formula, family: Family | None, table: Table, names: Collection[str]
    ) -> Substantive | None:
        """None where the outcome can only be one predictor among others, such as an ordinal one.

        A responder, as in I(score < 8), gets the model of the score: that says more of the
        covariates, and may be why they are missing.
        """
        response = formula.response[-1]
        if formula.pair == "cbind" or len(response.columns) != 1:
            return None
        column = table[response.columns[0]]
        known = column.name in names or column.kind == "constant"  # Nobody need be censored.
        if not known or column.name in formula.predictors:
            return None
        plain = response.is_column or response.has_steps or bool(response.levels)
        event = None
        if formula.pair == "Surv":
            model = "Cox"
            event = event_indicator(response, response.values(table.observed)[0], None)[1]
        elif column.kind == "binary":
            model = "logistic"
        elif column.kind != "continuous" or (family and family.outcomes == CATEGORIES and plain):
            return None
        elif response.is_column and column.support[0] >= 0 and _is_count(column, formula, family):
            model = "count"
        else:
            model = "linear"
        terms = dict.fromkeys([*formula.terms, *((offset,) for offset in formula.offsets)])
        usable = [
            term
            for term in terms
            if all(n in names or not table[n].missing_rows.size for v in term for n in v.columns)
        ]
        labels = {term: labels_of(term) for term in formula.nonlinear}
        labels |= {(part,): (f"offset({written(part.tree)})",) for part in formula.offsets}
        labels = {term: label for term, label in labels.items() if term in usable}
        return Substantive(
            model,
            replace(formula.with_terms(usable), offsets=()),
            column.name,
            None if plain or model != "linear" else response,
            labels,
            event,
        )

    def can_be_fitted(self, table: Table) -> bool:
        """Not so in a group that has no event, or one value of the outcome."""
        if self.model == "Cox":
            time, status = (part.values(table.observed) for part in self.formula.response)
            return bool(((status == self.event) & np.isfinite(time)).any())
        return len(table[self.outcome].support) > 1

    @property
    def covariates(self) -> list[str]:
        return self.formula.predictors

    @property
    def as_they_stand(self) -> list[str]:
        """The columns that are terms of their own."""
        plain = (term for term in self.formula.terms if term not in self.formula.nonlinear)
        return [term[0].columns[0] for term in plain]

    @property
    def stand_ins(self) -> list[str]:
        """The columns that stand for the outcome in the regression of another column."""
        return [self.outcome, HAZARD] if self.model == "Cox" else [self.outcome]


def as_survival(formula: Formula, family: Family | None, table: Table) -> Formula | None:
    """A Poisson model of single events over person-time is a survival model, with a flat hazard.

    The time is then part of the outcome, and must not be taken for a covariate.
    """
    if not (family and family.of_counts) or formula.pair or not formula.offsets:
        return None
    events = formula.response[0]
    exposure = Expression(call("exp", joined("+", [part.tree for part in formula.offsets])), table)
    values = events.values(table.observed)
    single = np.isin(values[~np.isnan(values)], (0, 1)).all()
    if not single or set(exposure.columns) & {n for v in formula.variables for n in v.columns}:
        return None
    return replace(
        formula.with_terms(formula.terms), response=(exposure, events), pair="Surv", offsets=()
    )


def is_whole(column: Column) -> bool:
    return bool((column.support == np.rint(column.support)).all())


def _is_count(column: Column, formula: Formula, family: Family | None) -> bool:
    return family.of_counts if family else bool(formula.offsets) and is_whole(column)
