"""The weights, from a logistic model of being observed, and how far they can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.design.panel import PREVIOUS
from pybridge.errors import DataError, ModelError
from pybridge.formula.formula import Formula
from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import binary_problem, estimate, orthonormal
from pybridge.numerics.sandwich import totals_by
from pybridge.screens.attendance import Attendance

# Positivity fails where the chance of being observed is too small to stand in for those lost:
_HOPELESS_REGION = 0.02  # on average, in a region where no one was observed
_HOPELESS_ROW = 0.01  # or row by row, in twice as many rows
_FEWEST_ROWS = 5
_SMALLEST_SHARE = 0.01  # of the rows at risk
_TINY = 1e-300  # keeps a chance from being zero
_QUANTILES = {"min": 0, "p1": 0.01, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99, "max": 1}


class PositivityError(ModelError):
    """Some kind of subject is never observed."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.advice = f"{reason} Imputation and likelihood models extrapolate there instead."

    def __str__(self) -> str:
        return (
            f"{self.advice} To see the weighted estimate anyway, give --ignore-positivity "
            "(ignore_positivity=True)."
        )


@dataclass(frozen=True, eq=False)
class Weights:
    attendance: Attendance
    model: Formula
    stabilise: bool = True
    trim: float | None = None

    def __post_init__(self) -> None:
        if self.trim is not None and not 0.5 <= self.trim <= 1:
            raise DataError(
                f"trim is the quantile at which weights are capped, such as 0.99, not {self.trim}."
            )
        if not self.responded.any():
            raise ModelError("No row is complete, so there is none to weight. Impute instead.")

    @cached_property
    def responded(self) -> Array:
        return self.attendance.responded

    @cached_property
    def s(self) -> Array:
        """The logistic model's design: (terms, rows at risk)."""
        return orthonormal(self.attendance.matrix(self.model)).z[0]

    @cached_property
    def chance(self) -> Array:
        """Of being observed, for each row at risk."""
        if self.responded.all():
            return np.ones(len(self.responded))
        alpha = estimate(binary_problem(self.s[None], self.responded)).coefficients[0]
        return BINOMIAL.mean(alpha @ self.s)

    @cached_property
    def cumulative_chance(self) -> Array:
        return np.exp(self._accumulate(np.log(self.chance)[None])[0])

    @cached_property
    def untrimmed(self) -> Array:
        """For every row of the table; 0 where it is not observed."""
        observed = self.attendance.observed
        if not self.stabilise:
            share = 1.0
        elif panel := self.attendance.panel:
            retained = observed.reshape(panel.shape).sum(axis=0)
            share = (retained / retained[0])[panel.visit]
        else:
            share = self.responded.mean()
        return np.where(observed, share / np.maximum(self.cumulative_chance, _TINY), 0.0)

    @cached_property
    def values(self) -> Array:
        cap = np.quantile(self.untrimmed[self.attendance.observed], self.trim or 1)
        return np.minimum(self.untrimmed, cap)

    def totals(self, rows: Array, scores: Array) -> Array:
        """The weighted scores (terms, these rows) of each subject, allowing for estimated weights.

        With S the logistic model's scores and I its information: U + (∂U/∂α) I⁻¹ S.
        """
        at_risk = self.attendance.at_risk
        panel = self.attendance.panel
        subject = panel.subject if panel else np.arange(len(at_risk))
        count = subject.max() + 1
        totals = totals_by(subject[rows], scores, count)
        if not self.responded.all():
            is_uncapped = self.values == self.untrimmed
            log_slope = -self._accumulate(self.s * (1 - self.chance)) * is_uncapped
            information = self.s * (self.chance * (1 - self.chance)) @ self.s.T
            own = totals_by(subject[at_risk], self.s * (self.responded - self.chance), count)
            inverse = np.linalg.pinv(information, 1e-9, hermitian=True)
            totals = totals + scores @ log_slope[:, rows].T @ inverse @ own
        return totals[:, np.unique(subject[self.attendance.observed | at_risk])]

    def figures(self) -> dict[str, float]:
        used = self.values[self.attendance.observed]
        quantiles = zip(_QUANTILES, np.quantile(used, list(_QUANTILES.values())), strict=True)
        return {
            "effective_n": used.sum() ** 2 / (used @ used),
            **{f"weight_{name}": value for name, value in quantiles},
            "smallest_chance": self.cumulative_chance[self.attendance.at_risk].min(),
        }

    def balance(self) -> pd.DataFrame:
        """Standardized differences of the observed rows from all rows at risk, before and after."""
        weighted = self.responded / np.maximum(self.chance, _TINY)
        rows = []
        for column in self._predictors:
            terms = [f"{column.name}[{level}]" for level in column.levels[1:]] or [column.name]
            for term, x in zip(terms, column.encode(column.values), strict=True):
                rows.append((term, _imbalance(x, self.responded), _imbalance(x, weighted)))
        return pd.DataFrame(rows, columns=["term", "unweighted", "weighted"])

    def positivity_failure(self, outcome: str) -> str | None:
        """A sentence naming the region in which no one, or next to no one, is observed."""
        chance = self.cumulative_chance[self.attendance.at_risk]
        enough = max(_FEWEST_ROWS, _SMALLEST_SHARE * len(chance))
        unit = "visits at risk" if self.attendance.panel else "rows"
        regions = [
            (int(rows.sum()), words)
            for column in self._predictors
            for rows, words in self._empty_regions(column, outcome)
            if rows.sum() >= enough and chance[rows].mean() < _HOPELESS_REGION
        ]
        if regions:
            count, words = max(regions)
            return (
                f"Positivity fails: none of the {count:,} {unit} with {words} was observed, so no "
                "weight can stand in for them."
            )
        hopeless = chance < _HOPELESS_ROW
        if hopeless.sum() < 2 * enough:
            return None
        gaps = {c.name: abs(_imbalance(c.values, hopeless)) for c in self._predictors}
        name = max(gaps, key=gaps.__getitem__, default="the visit")
        return (
            f"Positivity fails: {hopeless.sum():,} {unit}, which stand out most by {name}, have "
            f"under a {_HOPELESS_ROW:.0%} chance of being observed."
        )

    @property
    def _predictors(self) -> list[Column]:
        """In the rows at risk."""
        columns = self.attendance.history.columns(self.model.predictors)
        return [column.with_values(column.values[self.attendance.at_risk]) for column in columns]

    def _empty_regions(self, column: Column, outcome: str) -> Iterator[tuple[Array, str]]:
        values = column.values
        seen = values[self.responded]
        name = f"a previous {outcome}" if column.name == PREVIOUS else column.name
        if column.kind == "continuous":
            yield values > seen.max(), f"{name} above {seen.max():g}"
            yield values < seen.min(), f"{name} below {seen.min():g}"
        else:
            for value in np.setdiff1d(values, seen):
                word = column.word(value) if column.levels else f"{value:g}"
                yield values == value, f"{name} = {word}"

    def _accumulate(self, at_risk: Array) -> Array:
        """From (k, rows at risk) to (k, all rows): the sum over the subject's visits so far."""
        full = np.zeros((len(at_risk), self.attendance.table.rows))
        full[:, self.attendance.at_risk] = at_risk
        if panel := self.attendance.panel:
            return full.reshape(len(full), *panel.shape).cumsum(axis=2).reshape(full.shape)
        return full


def _imbalance(x: Array, weights: Array) -> float:
    """How far the weighted mean is from the plain one, in SDs."""
    return (np.average(x, weights=weights) - x.mean()) / (x.std() or 1)
