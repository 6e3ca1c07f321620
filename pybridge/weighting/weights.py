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

HOPELESS = 0.02  # a chance of being observed too small for anyone to stand in for those lost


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
        return self.attendance.observed[self.attendance.at_risk]

    @cached_property
    def s(self) -> Array:
        return orthonormal(self.attendance.matrix(self.model)).z[0]

    @cached_property
    def chance(self) -> Array:
        """Of being observed, for each row at risk."""
        if self.responded.all():
            return np.ones(len(self.responded))
        return BINOMIAL.mean(
            estimate(binary_problem(self.s[None], self.responded)).coefficients[0] @ self.s
        )

    @cached_property
    def cumulative_chance(self) -> Array:
        return np.exp(self._accumulate(np.log(self.chance)[None])[0])

    @cached_property
    def untrimmed(self) -> Array:
        """For every row of the table; 0 where it is not observed."""
        observed, panel = self.attendance.observed, self.attendance.panel
        if not self.stabilise:
            share = 1.0
        elif panel:
            retained = observed.reshape(panel.shape).sum(axis=0)
            share = (retained / retained[0])[panel.visit]
        else:
            share = self.responded.mean()
        return np.where(observed, share / np.maximum(self.cumulative_chance, 1e-300), 0.0)

    @cached_property
    def values(self) -> Array:
        cap = np.quantile(self.untrimmed[self.attendance.observed], self.trim or 1)
        return np.minimum(self.untrimmed, cap)

    @property
    def subject(self) -> Array:
        panel = self.attendance.panel
        return panel.subject if panel else np.arange(self.attendance.table.rows)

    def totals(self, rows: Array, scores: Array) -> Array:
        """The weighted scores (terms, these rows) of each subject, allowing for estimated weights.

        With S the logistic model's scores and I its information: U + (∂U/∂α) I⁻¹ S.
        """
        subject, at_risk = self.subject, self.attendance.at_risk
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
        quantiles = np.quantile(used, [0, 0.01, 0.25, 0.5, 0.75, 0.99, 1])
        names = ("min", "p1", "p25", "median", "p75", "p99", "max")
        spread = {f"weight_{name}": value for name, value in zip(names, quantiles, strict=True)}
        return {
            "effective_n": used.sum() ** 2 / (used @ used),
            **spread,
            "smallest_chance": self.cumulative_chance[self.attendance.at_risk].min(),
        }

    def balance(self) -> pd.DataFrame:
        """Standardized differences of the observed rows from all rows at risk, before and after."""
        rows = []
        for column in self.attendance.history.columns(self.model.predictors):
            values = column.values[self.attendance.at_risk]
            for j, x in enumerate(column.encode(values)):
                gaps = [
                    (np.average(x, weights=w) - x.mean()) / (x.std() or 1)
                    for w in (self.responded, self.responded / np.maximum(self.chance, 1e-300))
                ]
                rows.append(
                    (
                        f"{column.name}[{column.levels[j + 1]}]" if column.levels else column.name,
                        *gaps,
                    )
                )
        return pd.DataFrame(rows, columns=["term", "unweighted", "weighted"])

    def positivity_failure(self) -> str | None:
        """A sentence naming the region in which no one, or next to no one, is observed."""
        chance = self.cumulative_chance[self.attendance.at_risk]
        enough = max(5, 0.01 * len(chance))
        unit = "visits at risk" if self.attendance.panel else "rows"
        columns = self.attendance.history.columns(self.model.predictors)
        regions = [
            (int(rows.sum()), words)
            for column in columns
            for rows, words in self._empty_regions(column)
            if rows.sum() >= enough and chance[rows].mean() < HOPELESS
        ]
        if regions:
            count, words = max(regions)
            return (
                f"Positivity fails: none of the {count:,} {unit} with {words} was observed, so no "
                "weight can stand in for them."
            )
        if (count := int((chance < HOPELESS / 2).sum())) >= 2 * enough:
            hopeless = chance < HOPELESS / 2
            values = {c.name: c.values[self.attendance.at_risk] for c in columns}
            name = max(
                values,
                key=lambda n: (
                    abs(values[n][hopeless].mean() - values[n].mean()) / (values[n].std() or 1)
                ),
                default="the visit",
            )
            return (
                f"Positivity fails: {count:,} {unit}, which stand out most by {name}, have under "
                "a 1% chance of being observed."
            )
        return None

    def _empty_regions(self, column: Column) -> Iterator[tuple[Array, str]]:
        values = column.values[self.attendance.at_risk]
        seen, name = (
            values[self.responded],
            f"a previous {self.attendance.outcome}" if column.name == PREVIOUS else column.name,
        )
        if column.kind == "continuous":
            yield values > seen.max(), f"{name} above {seen.max():g}"
            yield values < seen.min(), f"{name} below {seen.min():g}"
        else:
            for value in np.setdiff1d(values, seen):
                yield (
                    values == value,
                    f"{name} = "
                    f"{column.levels[int(value)] if column.levels else format(value, 'g')}",
                )

    def _accumulate(self, at_risk: Array) -> Array:
        """From (k, rows at risk) to (k, all rows): the sum over the subject's visits so far."""
        full, panel = np.zeros((len(at_risk), self.attendance.table.rows)), self.attendance.panel
        full[:, self.attendance.at_risk] = at_risk
        return (
            full.reshape(len(full), *panel.shape).cumsum(axis=2).reshape(full.shape)
            if panel
            else full
        )
