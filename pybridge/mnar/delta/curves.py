"""One column's delta adjustment: the pooled fit at every point of a grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy.linalg import qr

from pybridge.errors import Notice, distinct
from pybridge.mnar.delta.shifts import LogOddsShift, Shift
from pybridge.mnar.grids import refined, require_points
from pybridge.mnar.tipping import Scale, Tipping
from pybridge.models.estimates import Estimates, stacked_tables
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, Workers

_EXACT = 1e-6  # standard errors
_WORTH_PROCESSES = 1500  # fits


@dataclass(frozen=True, eq=False)
class Axis:
    arm: str
    """Empty where delta applies to every row."""
    asked: Array
    share: Array
    """The multiple of delta that each hole gets."""


@dataclass(frozen=True, eq=False)
class Curve:
    """With two axes it is a map."""

    column: str
    scale: Scale
    axes: tuple[Axis, ...]
    terms: tuple[str, ...]
    """The effects whose tipping points are sought."""
    points: Array
    """(points, axes): those asked for, and any more that the tipping points need."""
    fits: tuple[Estimates, ...]
    """At each point, the coefficients and any differences between arms."""
    shift: Shift | LogOddsShift
    notices: tuple[Notice, ...]

    @property
    def deltas(self) -> list[str]:
        return ["delta"] if len(self.axes) == 1 else [f"delta_{axis.arm}" for axis in self.axes]

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = stacked_tables(self.fits)
        points = np.repeat(self.points, len(rows) // len(self.points), axis=0)
        return pd.DataFrame(points, columns=self.deltas).join(rows)

    def tidy(self) -> pd.DataFrame:
        asked = {name: axis.asked for name, axis in zip(self.deltas, self.axes, strict=True)}
        return self.table[self.table.isin(asked)[self.deltas].all(axis=1)].reset_index(drop=True)

    def along(self, axis: int, term: str) -> tuple[Array, pd.DataFrame]:
        """One term's rows along one axis, with any other arm left under MAR."""
        others = self.table[self.deltas].drop(columns=self.deltas[axis])
        rows = self.table[(self.table["term"] == term) & (others == 0).all(axis=1)]
        return rows[self.deltas[axis]].to_numpy(), rows

    def tipping(self, axis: int, term: str) -> Tipping:
        return Tipping.of(term, *self.along(axis, term))

    def sentences(
        self, axis: int, terms: Sequence[str], word: Callable[[str], str] = str
    ) -> tuple[list[str], list[str]]:
        found, arm = [self.tipping(axis, term) for term in terms], self.axes[axis].arm
        grid, where = np.unique(self.points[:, axis]), f", in arm {arm}," * bool(arm)
        return self.scale.sentences(found, grid, self.column, word, where)


def trace(
    under_mar: Fit,
    shift: Shift | LogOddsShift,
    axes: Sequence[Axis],
    terms: tuple[str, ...],
    workers: Workers,
    progress: Progress,
) -> Curve:
    sample, name = under_mar.sample, shift.column.name
    grids = [refined(axis.asked, whole=shift.whole) for axis in axes]
    require_points(math.prod(map(len, grids)))
    points, shares = np.array(list(product(*grids))), np.array([axis.share for axis in axes])

    at = partial(_fit_at, under_mar, shift, shares)
    task, fits = f"Shifting {name}", list[Estimates]()
    progress(task, 0, len(points))
    outcome = sample.regression.formula.response[0]
    if sample.regression.family is GAUSSIAN and outcome.label == name and isinstance(shift, Shift):
        fits = _if_quadratic(points, at)
    # Repeated-measures fits are mostly Python, so many of them are worth starting processes for.
    slow = under_mar.model is not None and len(points) * under_mar.m > _WORTH_PROCESSES
    pool = Workers(workers.count) if slow else workers.local(len(sample.rows))
    for fit in () if fits else pool.map(at, list(points), processes=slow):
        fits.append(fit)
        progress(task, len(fits), len(points))
    own = (
        replace(notice, fact=f"At some deltas: {notice.fact}")
        for fit in fits
        if fit.firth != under_mar.firth
        for notice in fit.notices
        if notice not in under_mar.notices
    )
    fact = f"No value of '{name}' is shifted down past {shift.limits[0]:g}, as the model needs."
    held = [Notice("shift_limited", fact, "", (name,))] * bool(np.isfinite(shift.limits[0]))
    return Curve(
        name,
        shift.scale,
        tuple(axes),
        terms,
        points,
        tuple(fits),
        shift,
        distinct(own, held),
    )


def _fit_at(under_mar: Fit, shift: Shift | LogOddsShift, shares: Array, point: Array) -> Estimates:
    """Without its sample, which would keep a copy of the column for every point."""
    if not point.any():
        return under_mar.reported
    imputed = under_mar.sample.imputations
    shifted = replace(imputed, cells=imputed.cells | {shift.column.name: shift(point @ shares)})
    return fit_sample(replace(under_mar.sample, source=shifted)).with_arms().reported


def _if_quadratic(points: Array, at: Callable[[Array], Estimates]) -> list[Estimates]:
    """A linear model's estimates are linear in delta, and their covariances quadratic.

    So a few fits give all the others. One more confirms it; if it does not, the list is empty.
    """
    z = np.vstack([np.ones(len(points)), (points / np.abs(points).max(axis=0).clip(1e-300)).T])
    basis = np.array([a * b for a, b in combinations_with_replacement(z, 2)])
    if len(points) < len(basis) + 2 or np.linalg.matrix_rank(basis) < len(basis):
        return []
    # Zero first, then the points that are furthest from those already chosen.
    anchors = qr(basis * np.where(points.any(axis=1), 1, 1e6), mode="r", pivoting=True)[1]
    anchors = anchors[: len(basis)]
    mix = np.linalg.solve(basis[:, anchors], basis).T
    trial = np.linalg.norm(points[:, None] - points[anchors], axis=2).min(axis=1).argmax()
    known = [at(points[j]) for j in anchors]
    if not _alike(_mixture(mix[trial], known), at(points[trial])):
        return []
    return [known[0] if j == anchors[0] else _mixture(mix[j], known) for j in range(len(mix))]


def _mixture(weights: Array, fits: Sequence[Estimates]) -> Estimates:
    """The degrees of freedom are those of the first."""
    estimates = np.tensordot(weights, [fit.estimates for fit in fits], 1)
    covariances = np.tensordot(weights, [fit.covariances for fit in fits], 1)
    return replace(fits[0], estimates=estimates, covariances=covariances)


def _alike(guess: Estimates, witness: Estimates) -> bool:
    error = np.sqrt(np.diagonal(witness.covariances, axis1=1, axis2=2))
    gaps = (
        (guess.estimates - witness.estimates) / error,
        (guess.covariances - witness.covariances) / (error[:, None] * error[..., None]),
        1 / guess.complete_df - 1 / witness.complete_df,
    )
    return not any((np.abs(gap) > _EXACT).any() for gap in gaps)
