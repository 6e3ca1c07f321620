"""Moving one column's imputed values by delta, with the same random numbers at every delta."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.model.substantive import is_whole
from pybridge.mnar.delta.latent import latent_margins
from pybridge.mnar.tipping import Scale
from pybridge.models.regression import Regression
from pybridge.numerics.families import BINOMIAL, CATEGORIES, COX
from pybridge.numerics.linalg import Array

_GOLDEN = (5**0.5 - 1) / 2
_UNLIMITED = -np.inf, np.inf


class Shift:
    """A continuous column's values move by delta, but stay where the model is defined."""

    def __init__(self, regression: Regression, column: Column, cells: Array) -> None:
        formula = regression.formula
        self.column = column
        self.cells = cells
        self.scale = Scale("the missing values of {column} are {size} than under MAR", ratio=False)
        self.whole = column.name in formula.outcomes and regression.family.outcomes.whole
        stepped = any(e.has_steps and column.name in e.columns for e in formula.expressions)
        self.dithered = stepped and is_whole(column)
        self.limits = _limits(regression, column)

    def __call__(self, delta: Array) -> Array:
        """`delta` has one value for each hole."""
        moves = np.floor(delta + self._dither) if self.dithered else delta
        low, high = self.limits
        moved = (self.cells + moves).clip(np.minimum(low, self.cells), high)
        return np.where(delta == 0, self.cells, moved)

    @cached_property
    def _dither(self) -> Array:
        """Evenly spread over 0 to 1, so that a fraction of a step moves that share of the values.

        Whole numbers sit on a threshold, and the least shift would otherwise move them all across.
        """
        draws = np.arange(1, len(self.cells) + 1)[:, None] / len(self.cells)
        return (_GOLDEN * (self.column.missing_rows + 1) + draws) % 1


class LogOddsShift:
    """The log-odds of the event, or of each higher level, move by delta."""

    limits = _UNLIMITED
    whole = False

    def __init__(self, regression: Regression, column: Column, imputed: Imputations) -> None:
        self.column = column
        self.margins = latent_margins(imputed, column, regression.formula)
        self.inapplicable = np.isnan(imputed.cells[column.name])
        as_outcome = is_outcome(regression, column.name)
        lower_is_event = as_outcome and regression.event == column.support[0]
        self.sign = -1 if lower_is_event else 1
        what = "a higher {column}"
        if column.kind == "binary":
            word = column.word(column.support[0 if lower_is_event else 1])
            what = "{column} = " + word.replace("{", "{{").replace("}", "}}")
        premise = f"the odds of {what}, where it is missing, are {{size}} those under MAR"
        self.scale = Scale(premise, ratio=True)

    def __call__(self, delta: Array) -> Array:
        level = (self.margins + self.sign * delta > 0).sum(axis=1)
        return np.where(self.inapplicable, np.nan, self.column.support[level])


def shift_of(regression: Regression, imputed: Imputations, name: str) -> Shift | LogOddsShift:
    column = imputed.table[name]
    if reason := _why_not(regression, imputed, column):
        raise DataError(f"'{name}' {reason}.")
    if column.kind != "continuous":
        return LogOddsShift(regression, column, imputed)
    return Shift(regression, column, imputed.cells[name])


def is_outcome(regression: Regression, name: str) -> bool:
    """Whether the outcome is this column as it stands."""
    outcome = regression.formula.response[0]
    return not regression.formula.pair and outcome.is_column and name in outcome.columns


def _why_not(regression: Regression, imputed: Imputations, column: Column) -> str | None:
    name = column.name
    formula = regression.formula
    if name not in formula.columns:
        return "is not in the formula, so shifting it would change nothing"
    if name not in imputed.cells:
        return "has no imputed values to shift"
    if regression.family is COX and name in formula.outcomes:
        return "is part of a survival outcome, which is never imputed"
    if column.kind == "nominal":
        return "has no order, so a shift has no direction; make it two-valued or ordinal"
    if column.kind != "continuous" and imputed.plan.imported and regression.design.id:
        return "was imputed elsewhere, in a way that may use its other visits; impute it here"
    if any(name in step.parts and step.column in formula.columns for step in imputed.plan.steps):
        return "has a column derived from it; write that expression in the formula instead"
    if column.kind == "continuous" and formula.takes_as_factor(name):
        return "enters as a factor; to shift it, declare it ordinal"
    return None


def _limits(regression: Regression, column: Column) -> tuple[float, float]:
    family = regression.family
    bounded = column.name in regression.formula.outcomes and regression.bounds_outcome
    if is_outcome(regression, column.name):
        if bounded and family is BINOMIAL:
            return 0.0, 1.0
        if family.outcomes == CATEGORIES:
            raise DataError(f"To shift '{column.name}' on the log-odds scale, declare it ordinal.")
    if (bounded and family.outcomes.low >= 0) or column.name in regression.formula.under_logarithms:
        return column.support[0], np.inf
    return _UNLIMITED


def usual_columns(table: Table, regression: Regression) -> list[str]:
    """The outcome or, if that is complete, the incomplete predictors."""
    outcomes = [] if regression.formula.pair else regression.formula.outcomes
    incomplete = [name for name in outcomes if table[name].missing_rows.size]
    return incomplete or incomplete_predictors(table, regression)


def incomplete_predictors(table: Table, regression: Regression) -> list[str]:
    """Those that can be shifted, the most incomplete first."""
    columns = table.columns(regression.formula.predictors)
    columns.sort(key=lambda column: -len(column.missing_rows))
    return [c.name for c in columns if c.missing_rows.size and c.kind != "nominal"]
