"""Differences between the arms of a trial, visit by visit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.design.panel import visits_of
from pybridge.errors import DataError, Notice, distinct, require_known
from pybridge.models.estimation import estimable
from pybridge.models.result import Estimand, Fit
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array

MAX_ARMS = 12
AnyFit = TypeVar("AnyFit", bound=Fit)


@dataclass(frozen=True)
class Differences(Estimand):
    """The mean had everyone been in an arm, less that had they been in the reference arm."""

    arm: str
    reference: float
    rows: tuple[tuple[float, int], ...]
    """For each difference, its arm and the position of its visit."""
    per_unit: bool = False
    """The arm is a number with one slope, so the other "arm" is the reference plus 1."""


def arm_column(table: Table, arm: str) -> Column:
    column = table[arm]
    if column.missing_rows.size or not column.modelled or len(column.support) > MAX_ARMS:
        raise DataError(f"The arm '{arm}' must be complete, and have 2 to {MAX_ARMS} values.")
    return column


def with_differences(fit: AnyFit, arm: str | None, reference: object = None) -> AnyFit:
    """The fit with its arms' differences, if it has arms and visits."""
    if not (arm and fit.sample and fit.model and fit.model.time):
        return fit
    if arm not in fit.sample.regression.formula.predictors:
        return fit
    differences = arm_differences(fit, arm, reference)
    return replace(fit, additions=(differences,), notices=differences.notices)


def arm_differences(fit: Fit, arm: str, reference: object = None) -> Fit:
    """On the scale of the coefficients, averaged over all subjects, whether or not they stayed."""
    sample, model = fit.sample, fit.model
    if sample is None or model is None or model.time is None:
        raise DataError("Differences by visit need a repeated-measures model with its time.")
    require_known(arm, sample.regression.formula.predictors, "predictor")
    column = arm_column(sample.table, arm)
    base = _first_arm(sample, column) if reference is None else column.value_of(reference)
    subject, visit, visits = visits_of(sample.table, model.id, model.time)
    contrasts = {}
    for j, means in _mean_designs(sample, column, subject, visit):
        for value in column.support:
            if (change := means[value] - means[base]).any():
                contrasts[value, j] = change
    names = {value: f"{column.word(value)} vs {column.word(base)}" for value in column.support}
    notices = []
    if per_unit := _is_one_slope(column, base, contrasts):
        contrasts = {
            (base + 1, j): change / (value - base) for (value, j), change in contrasts.items()
        }
        names = {base + 1: f"{arm} per unit"}
        fact = f"'{arm}' enters as a number, so it has one slope and no difference for each arm."
        notices.append(Notice("arm_is_numeric", fact, f"To compare the arms, write factor({arm}).", (arm,)))
    rows = tuple(sorted(contrasts))
    matrix = np.stack([contrasts[row] for row in rows], axis=1)
    matrix[:, ~estimable(fit, matrix[0])] = np.nan
    differences = fit.derive(
        "Differences between arms",
        tuple(f"{names[value]} at {model.time} {visits[j]}" for value, j in rows),
        (matrix @ np.nan_to_num(fit.estimates)[..., None])[..., 0],
        matrix,
        ratio=fit.ratio,
        estimand=Differences(arm, base, rows, per_unit),
    )
    return replace(differences, notices=distinct(fit.notices, notices))


def partners(sample: Sample, arm: str) -> list[str]:
    """The columns that share a term with the arm. All others cancel in a difference."""
    formula = sample.regression.formula
    terms = (term for term in formula.terms if any(arm in part.columns for part in term))
    columns = (name for term in terms for part in term for name in part.columns)
    return [name for name in dict.fromkeys(columns) if name != arm]


def _first_arm(sample: Sample, column: Column) -> float:
    """The model's reference level, which relevel() may have chosen."""
    for variable, level in sample.matrix.references.items():
        if variable.is_factor_of(column.name):
            codes = variable.values(lambda _: column.support[None])[0]
            return column.support[codes == level][0]
    return column.support[0]


def _mean_designs(
    sample: Sample, arm: Column, subject: Array, visit: Array
) -> Iterator[tuple[int, dict[float, Array]]]:
    """For each visit that was fitted, and each arm: the design's mean (sets, terms) over subjects.

    Where a subject has no value for a visit, the last one known stands in, or else the first.
    """
    draws = range(sample.source.m)
    stacks = {name: sample.source.stack(name, draws) for name in partners(sample, arm.name)}
    sets = max(map(len, stacks.values()), default=1)
    actual = sample.lookup(range(1))
    anyone = int(np.searchsorted(sample.rows, sample.used(range(1))[0]))
    fixed = {name: actual(name)[:, [anyone]] for name in sample.regression.formula.predictors}
    rows = {name: _rows_by_visit(stack[0], subject, visit) for name, stack in stacks.items()}
    fitted = set(visit[sample.rows])
    for j in range(visit.max() + 1):
        at_visit = {name: next(rows[name]) for name in stacks}
        if j not in fitted:
            continue
        if sample.regression.weight_kind and any(len(row) > 1 for row in at_visit.values()):
            raise DataError(
                f"'{arm.name}' interacts with a covariate, and its differences would average that "
                "over subjects without their weights. Use contrast at chosen values, or effects."
            )
        chosen = np.broadcast_arrays(*at_visit.values(), np.zeros(1, int))
        known = np.min(chosen, axis=0) >= 0
        values = {
            name: stacks[name][:, row[known]] for name, row in zip(stacks, chosen, strict=False)
        }
        means = {}
        for value in arm.support:
            everyone = fixed | values | {arm.name: np.full((1, 1), value)}
            everyone = {n: np.broadcast_to(v, (len(v), known.sum())) for n, v in everyone.items()}
            x = sample.matrix.build(everyone.__getitem__, sets, known.sum())
            means[value] = np.nanmean(x, axis=-1)
        yield j, means


def _rows_by_visit(values: Array, subject: Array, visit: Array) -> Iterator[Array]:
    """Visit by visit, the row that gives each subject's value, or -1; or one row for them all."""
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.argsort(visit[known], kind="stable")]
    groups = np.split(known, np.searchsorted(visit[known], np.arange(1, visit.max() + 1)))
    tells_the_visit = all(len(set(values[rows])) <= 1 for rows in groups)
    latest = np.full(subject.max() + 1, -1)
    latest[subject[known[::-1]]] = known[::-1]
    for rows in groups:
        latest[subject[rows]] = rows
        yield rows[:1] if tells_the_visit and rows.size else latest


def _is_one_slope(arm: Column, base: float, contrasts: dict[tuple[float, int], Array]) -> bool:
    if arm.levels or len(arm.support) < 3:
        return False
    slopes: dict[int, list[Array]] = {}
    for (value, j), change in contrasts.items():
        slopes.setdefault(j, []).append(change / (value - base))
    return all(
        len(each) == len(arm.support) - 1 and np.allclose(each, each[0], rtol=1e-9, atol=0)
        for each in slopes.values()
    )


def with_contrasts(*fits: Fit) -> pd.DataFrame:
    """Each fit's table, followed by that of its differences."""
    parts = [p.inference() for fit in fits for p in (fit, *fit.additions) if isinstance(p, Fit)]
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def at_last_visit(fit: Fit) -> tuple[str, ...]:
    """The differences that are a trial's headline."""
    for part in fit.additions:
        if isinstance(part, Fit) and isinstance(part.estimand, Differences):
            visits = [visit for _, visit in part.estimand.rows]
            return tuple(t for t, j in zip(part.terms, visits, strict=True) if j == max(visits))
    return ()
