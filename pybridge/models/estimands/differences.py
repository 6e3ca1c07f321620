"""Differences between the arms of a trial, visit by visit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pybridge.errors import DataError, Notice, require_known
from pybridge.formula.formula import columns_of
from pybridge.models.estimands.estimand import MarginalEstimand, Population, Quantity
from pybridge.numerics.linalg import Array

if TYPE_CHECKING:
    from pybridge.models.fit import Fit

Cell = tuple[float, int]  # an arm, and the position of a visit


class Differences(MarginalEstimand):
    """The mean had everyone been in an arm, less that had they been in the reference arm.

    It is on the scale of the coefficients, and over all subjects, whether or not they stayed.
    """

    title = "Differences between arms"

    def __init__(self, fit: Fit, arm: str, reference: object) -> None:
        design = fit.sample.design
        if design.time is None:
            raise DataError("Differences by visit need a repeated-measures model with its time.")
        require_known(arm, fit.regression.formula.predictors, "predictor")
        self.fit = fit
        self.ratio = fit.ratio
        self.arms = (design if arm == design.arm else replace(design, arm=arm)).arms
        self.reference = self._first_arm() if reference is None else self.arms.value_of(reference)
        self.per_unit = False
        """The arm is a number with one slope, so the other "arm" is the reference plus 1."""

    @property
    def partners(self) -> list[str]:
        """The columns that share a term with the arm. All others cancel in a difference."""
        arm, terms = self.arms.name, self.fit.regression.formula.terms
        shared = (columns for columns in map(columns_of, terms) if arm in columns)
        return list(dict.fromkeys(name for columns in shared for name in columns if name != arm))

    def grid(self) -> Iterator[tuple[Cell, Population]]:
        for visit, subjects in self._subjects_by_visit():
            for arm in self.arms.support:
                yield (arm, visit), subjects.at(self.arms.name, arm)

    def contrasts(self, means: Mapping[Cell, Quantity]) -> dict[str, Quantity]:
        arms, base = self.arms, self.reference
        changes = {(arm, j): mean - means[base, j] for (arm, j), mean in means.items()}
        changes = {cell: change for cell, change in changes.items() if change.gradient.any()}
        names = {arm: f"{arms.word(arm)} vs {arms.word(base)}" for arm in arms.support}
        self.per_unit = self._is_one_slope(changes)
        if self.per_unit:
            changes = {(base + 1, j): change / (arm - base) for (arm, j), change in changes.items()}
            names = {base + 1: f"{arms.name} per unit"}
            fact = (
                f"'{arms.name}' enters as a number, so it has one slope and no difference for "
                "each arm."
            )
            remedy = f"To compare the arms, write factor({arms.name})."
            self.notices = (Notice("arm_is_numeric", fact, remedy, (arms.name,)),)
        design = self.fit.sample.design
        cells = sorted(changes)
        labels = {(arm, j): f"{names[arm]} at {design.time} {design.visits[j]}" for arm, j in cells}
        last = max(j for _, j in cells)
        self.headline = tuple(label for (_, j), label in labels.items() if j == last)
        known = self.fit.can_estimate(np.array([changes[cell].gradient[0] for cell in cells]))
        return {
            labels[cell]: changes[cell] if estimable else changes[cell] / np.nan
            for cell, estimable in zip(cells, known, strict=True)
        }

    def _first_arm(self) -> float:
        """The model's reference level, which relevel() may have chosen."""
        values = self.arms.support
        for variable, level in self.fit.sample.matrix.references.items():
            if variable.is_factor_of(self.arms.name):
                return values[variable.values(lambda _: values[None])[0] == level][0]
        return values[0]

    def _subjects_by_visit(self) -> Iterator[tuple[int, Population]]:
        """At each visit that was fitted. Columns that cancel have one row's value throughout."""
        sample = self.fit.sample
        design = sample.design
        draws = range(sample.source.m)
        anyone = sample.used(range(1))[:1]
        names = sample.regression.formula.predictors
        cancelling = {name: sample.source.stack(name, range(1))[:, anyone] for name in names}
        stacks = {name: sample.source.stack(name, draws) for name in self.partners}
        by_visit = [_rows_by_visit(one[0], design.subject, design.visit) for one in stacks.values()]
        fitted = set(design.visit[sample.rows])
        for visit in range(len(design.visits)):
            # (partners, subjects), or one column where the partners only tell the visit
            rows = np.array(np.broadcast_arrays([0], *map(next, by_visit)))[1:]
            if visit not in fitted:
                continue
            if sample.regression.weight_kind and rows.shape[1] > 1:
                raise DataError(
                    f"'{self.arms.name}' interacts with a covariate, and its differences would "
                    "average that over subjects without their weights. Use contrast at chosen "
                    "values, or effects."
                )
            rows = rows[:, (rows >= 0).all(axis=0)]
            size = rows.shape[1]
            columns = {name: np.repeat(one, size, axis=1) for name, one in cancelling.items()}
            columns |= {name: stacks[name][:, own] for name, own in zip(stacks, rows, strict=True)}
            yield visit, Population.of_columns(columns.__getitem__, size, draws)

    def _is_one_slope(self, changes: Mapping[Cell, Quantity]) -> bool:
        others = len(self.arms.support) - 1
        if self.arms.levels or others < 2:
            return False
        slopes = defaultdict(list)
        for (arm, visit), change in changes.items():
            slopes[visit].append(change.gradient / (arm - self.reference))
        return all(
            len(each) == others and np.allclose(each, each[0], rtol=1e-9, atol=0)
            for each in slopes.values()
        )


def _rows_by_visit(values: Array, subject: Array, visit: Array) -> Iterator[Array]:
    """Visit by visit, the row that gives each subject's value, or -1; or one row for them all.

    Where a subject has no value for a visit, the last one known stands in, or else the first.
    """
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.argsort(visit[known], kind="stable")]
    groups = np.split(known, np.searchsorted(visit[known], np.arange(1, visit.max() + 1)))
    tells_the_visit = all(len(set(values[rows])) <= 1 for rows in groups)
    latest = np.full(subject.max() + 1, -1)
    latest[subject[known[::-1]]] = known[::-1]
    for rows in groups:
        latest[subject[rows]] = rows
        yield rows[:1] if tells_the_visit and rows.size else latest
