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
from pybridge.mnar.grids import usual_grid
from pybridge.mnar.tipping import Scale
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.numerics.families import BINOMIAL, CATEGORIES
from pybridge.numerics.linalg import Array

_GOLDEN = (5**0.5 - 1) / 2


class Shift:
    """A continuous column's values move by delta, but stay where the model is defined."""

    def __init__(self, sample: Sample, column: Column, cells: Array) -> None:
        regression, family = sample.regression, sample.regression.family
        self.column = column
        self.cells = cells
        self.scale = Scale("the missing values of {column} are {size} than under MAR", False)
        outcome = column.name in regression.formula.outcomes
        self.whole = outcome and family.outcomes.whole
        steps = (e for e in regression.formula.expressions if e.has_steps)
        self.dithered = any(column.name in e.columns for e in steps) and is_whole(column)
        self.limits = -np.inf, np.inf
        bounded = outcome and regression.bounds_outcome
        as_it_stands = not regression.formula.pair and regression.formula.response[0].is_column
        if bounded and family is BINOMIAL and as_it_stands:
            self.limits = 0.0, 1.0
        elif as_it_stands and outcome and family.outcomes == CATEGORIES:
            raise DataError(f"To shift '{column.name}' on the log-odds scale, declare it ordinal.")
        elif (
            bounded and family.outcomes.low >= 0
        ) or column.name in regression.formula.under_logarithms:
            self.limits = column.support[0], np.inf

    def default_grid(self) -> Array:
        return usual_grid(self.column, whole=self.whole)

    def __call__(self, delta: Array) -> Array:
        """`delta` has one value for each hole."""
        moves = np.floor(delta + self._dither) if self.dithered else delta
        low, high = np.minimum(self.limits[0], self.cells), self.limits[1]
        return np.where(delta == 0, self.cells, (self.cells + moves).clip(low, high))

    @cached_property
    def _dither(self) -> Array:
        """Evenly spread over 0 to 1, so that a fraction of a step moves that share of the values.

        Whole numbers sit on a threshold, and the least shift would otherwise move them all across.
        """
        draws = np.arange(1, len(self.cells) + 1)[:, None] / len(self.cells)
        return (_GOLDEN * (self.column.missing_rows + 1) + draws) % 1


class LogOddsShift:
    """The log-odds of the event, or of each higher level, move by delta."""

    limits, whole = (-np.inf, np.inf), False

    def __init__(self, sample: Sample, column: Column, imputed: Imputations) -> None:
        regression, self.column = sample.regression, column
        self.margins = latent_margins(imputed, column, regression.formula)
        self.absent = 0 * imputed.cells[column.name]
        outcome = regression.formula.response[0]
        first = outcome.is_column and outcome.label == column.name
        self.sign = -1 if first and regression.event == column.support[0] else 1
        what = "a higher {column}"
        if column.kind == "binary":
            word = column.word(column.support[int(self.sign > 0)])
            what = "{column} = " + word.replace("{", "{{").replace("}", "}}")
        self.scale = Scale(
            f"the odds of {what}, where it is missing, are {{size}} those under MAR", True
        )

    def default_grid(self) -> Array:
        return usual_grid(self.column)

    def __call__(self, delta: Array) -> Array:
        level = (self.margins + self.sign * delta > 0).sum(axis=1)
        return self.column.support[level] + self.absent


def shift_of(sample: Sample, imputed: Imputations, name: str) -> Shift | LogOddsShift:
    column, formula = imputed.table[name], sample.regression.formula
    followers = [s for s in imputed.plan.steps if name in s.parts and s.column in formula.columns]
    refusals = {
        "is not in the formula, so shifting it would change nothing": name not in formula.columns,
        "has no imputed values to shift": name not in imputed.cells,
        "is part of a survival outcome, which is never imputed": formula.pair == "Surv"
        and name in formula.outcomes,
        "has no order, so a shift has no direction; make it two-valued or ordinal": column.kind
        == "nominal",
        "was imputed elsewhere, in a way that may use its other visits; impute it here": column.kind
        != "continuous"
        and imputed.plan.imported
        and sample.design.id,
        "has a column derived from it; write that expression in the formula instead": followers,
    }
    for reason, holds in refusals.items():
        if holds:
            raise DataError(f"'{name}' {reason}.")
    if column.kind != "continuous":
        return LogOddsShift(sample, column, imputed)
    if formula.takes_as_factor(name):
        raise DataError(f"'{name}' enters as a factor; to shift it, declare it ordinal.")
    return Shift(sample, column, imputed.cells[name])


def usual_columns(table: Table, regression: Regression) -> list[str]:
    """The outcome or, if that is complete, the incomplete predictors."""
    outcomes = [] if regression.formula.pair else regression.formula.outcomes
    incomplete = [name for name in outcomes if table[name].missing_rows.size]
    return incomplete or incomplete_predictors(table, regression)


def incomplete_predictors(table: Table, regression: Regression) -> list[str]:
    """Those that can be shifted, the most incomplete first."""
    columns = sorted(
        table.columns(regression.formula.predictors), key=lambda c: -len(c.missing_rows)
    )
    return [
        column.name for column in columns if column.missing_rows.size and column.kind != "nominal"
    ]
