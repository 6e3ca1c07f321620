"""What is to be fitted: a formula and a family, in a study's design, with weights and errors."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Source, Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, require_known
from pybridge.formula.events import with_event
from pybridge.formula.expression import Expression, Lookup
from pybridge.formula.formula import Formula, parse_formula
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.model.specification import Options
from pybridge.limits import MAX_VISITS
from pybridge.models.outcome import event_for, family_for
from pybridge.models.repeated import Repeated
from pybridge.models.weights import kind_of_weights, prior_kind
from pybridge.numerics.cox import tied
from pybridge.numerics.families import GAUSSIAN, Family
from pybridge.numerics.linalg import Array
from pybridge.numerics.sandwich import ROBUST
from pybridge.text import listed


@dataclass(frozen=True)
class Regression:
    formula: Formula
    family: Family
    design: StudyDesign = field(repr=False)
    """In the data as given, from which knots, levels and centres were learnt."""
    model: Repeated | None = None
    weights: Expression | None = None
    weight_kind: str | None = None
    """A key of `weights.KINDS`, for the user's own weights."""
    kind_is_stated: bool = False
    robust: str | None = None
    """The kind of sandwich that was asked for, or that the weights call for."""
    firth: bool = False
    event: float | None = None
    """The outcome's value that counts as 1, for a two-valued outcome."""
    notices: tuple[Notice, ...] = ()
    """Which value is the event, unless the two are plainly 1 and 0."""

    @staticmethod
    def of(
        formula: str,
        data: pd.DataFrame | Imputations,
        *,
        model: Repeated | None = None,
        arm: str | None = None,
        reference: object = None,
        **options: Any,
    ) -> Regression:
        """From the arguments of a public function. `options` are those of `parse`."""
        if model is not None and not isinstance(model, Repeated):
            raise DataError("model is a pb.GEE, a pb.Mixed or a pb.MMRM.")
        table = data.table if isinstance(data, Imputations) else Table(data)
        id, time = (model.id, model.time) if model else (None, None)
        design = StudyDesign(table, id, time, arm, reference)
        if design.time and not isinstance(data, Imputations):
            design = _with_measured_visits(formula, design)
        return Regression.parse(formula, design, model=model, **options)

    @staticmethod
    def parse(
        formula: str | Formula,
        design: StudyDesign,
        *,
        model: Repeated | None = None,
        family: str | Family | None = None,
        weights: str | None = None,
        offset: str | None = None,
        event: object = None,
    ) -> Regression:
        """With no family: Cox for Surv(), binomial for a two-valued outcome, otherwise gaussian."""
        table = design.table
        if not isinstance(formula, Formula):
            formula = parse_formula(formula, table)
        if offset is not None:
            formula = formula.with_offset(
                Expression.parse(offset, table).require_numbers("an offset")
            )
        chosen = family_for(formula, table, family)
        value, notices = event_for(formula, table, chosen, event)
        regression = Regression(formula, chosen, design, model, event=value, notices=notices)
        if weights is None:
            return regression
        given = Expression.parse(weights, table).require_numbers("weights")
        y = regression.response(table.observed)[0][0]
        if formula.pair:  # Only whether it is observed bears on the weights.
            y = np.where(np.isnan(y), np.nan, 0.0)
        kind = kind_of_weights(given, table, y, chosen)
        robust = "HC0" if kind == "sampling" else None
        return replace(regression, weights=given, weight_kind=kind, robust=robust)

    def with_errors(self, robust: bool | str | None, firth: bool) -> Regression:
        """With weights, `robust` also states what kind they are."""
        if robust is None:
            return replace(self, firth=firth)
        kind = "HC0" if robust is True else robust or None
        if kind:
            require_known(kind, ROBUST, "robust covariance")
        regression = replace(self, robust=kind, firth=firth)
        if not self.weights:
            return regression
        stated = "sampling" if kind else prior_kind(self.family)
        return replace(regression, weight_kind=stated, kind_is_stated=True)

    @property
    def table(self) -> Table:
        return self.design.table

    def source(self, data: pd.DataFrame | Imputations) -> Source:
        """What to fit it to, of the `data` that it was made from."""
        return data if isinstance(data, Imputations) else self.table

    def imputation_options(self, columns: Iterable[str] | None, **more: Any) -> Options:
        """For imputations that are compatible with it."""
        return Options(columns, formula=self.for_imputation, family=self.family, **more)

    def panel(self, *also: str, varying: Collection[str] = ()) -> Panel:
        """The full grid of visits, with this model's columns and `also` those."""
        return Panel.of(self.design, [*self.columns, *also], [*self.formula.measured, *varying])

    @property
    def columns(self) -> list[str]:
        weighting = self.weights.columns if self.weights else ()
        return list(dict.fromkeys([*self.formula.columns, *weighting]))

    @property
    def event_word(self) -> str | None:
        return None if self.event is None else self.formula.response[-1].word(self.event)

    @property
    def for_imputation(self) -> Formula:
        """The formula, with the event of a survival outcome in it."""
        return with_event(self.formula, self.table, self.event_word)

    @property
    def bounds_outcome(self) -> bool:
        """Not so for a responder, as in I(score < 8): that is defined for any score."""
        responder = self.event is not None and not self.formula.pair
        return self.family is not GAUSSIAN and not responder

    def response(self, lookup: Lookup) -> tuple[Array, Array | None, Array | None]:
        """y as the family wants it; the number of trials behind a proportion; a survival time."""
        *first, y = (part.values(lookup) for part in self.formula.response)
        if self.formula.pair == "cbind":
            trials = first[0] + y
            return first[0] / np.where(trials == 0, np.inf, trials), trials, None
        if self.event is not None:
            y = np.where(np.isnan(y), np.nan, y == self.event)
        if self.formula.pair == "Surv":
            return np.where(np.isnan(first[0]), np.nan, y), None, tied(first[0])
        return y, None, None

    def require_in_range(self, y: Array) -> None:
        outcomes = self.family.outcomes
        if self.event is None and not outcomes.hold(y):
            raise DataError(
                f"The {self.family} family needs {outcomes.words}, which "
                f"'{self.formula.outcome_label}' does not always have. If it was imputed, use "
                "the default method, or bounds."
            )


def _with_measured_visits(formula: str, design: StudyDesign) -> StudyDesign:
    """Without the first and last visits at which nobody has the outcome.

    A change from baseline is blank at baseline: that is no missing value, and nothing to impute.
    """
    table = design.table
    measured = parse_formula(formula, table).measured
    if not measured or not table[measured[0]].missing.any():
        return design
    seen = design.visit[~table[measured[0]].missing]
    if not seen.size or len(design.visits) > MAX_VISITS:
        return design
    kept = (seen.min() <= design.visit) & (design.visit <= seen.max())
    if kept.all():
        return design
    blank = listed((design.visits[j] for j in np.unique(design.visit[~kept])), quote="")
    fact = f"Nobody has '{measured[0]}' at {design.time} {blank}, so those rows are left out."
    declarations = table.declarations.noting([Notice("visit_without_outcome", fact)])
    return design.on(Table(declarations.attached_to(table.frame[kept])))
