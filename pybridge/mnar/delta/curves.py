"""One column's delta adjustment: the pooled fit at every point of a grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.linalg import qr

from pybridge.errors import Notice, distinct
from pybridge.mnar.delta.shifts import LogOddsShift, Shift, is_outcome
from pybridge.mnar.grids import refined, require_points
from pybridge.mnar.tipping import TippingCurve
from pybridge.models.estimates import Estimates
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, Workers

_EXACT = 1e-6  # standard errors
_WORTH_PROCESSES = 1500  # fits of a repeated-measures model, which are mostly Python


@dataclass(frozen=True, eq=False)
class Axis:
    arm: str
    """Empty where delta applies to every row."""
    asked: Array
    share: Array
    """The multiple of delta that each hole gets."""


@dataclass(frozen=True, eq=False)
class Curve(TippingCurve):
    """Its `fits` have the coefficients and any differences between arms."""

    axes: tuple[Axis, ...]
    terms: tuple[str, ...]
    """The effects whose tipping points are sought."""
    shift: Shift | LogOddsShift
    notices: tuple[Notice, ...]

    @property
    def deltas(self) -> list[str]:
        return list(self.asked)

    def _if(self, axis: int) -> str:
        arm = self.axes[axis].arm
        return f"if, in arm {arm}," if arm else "if"


def trace(
    under_mar: Fit,
    shift: Shift | LogOddsShift,
    axes: tuple[Axis, ...],
    terms: tuple[str, ...],
    workers: Workers,
    progress: Progress,
) -> Curve:
    name = shift.column.name
    regression = under_mar.regression
    grids = [refined(axis.asked, whole=shift.whole) for axis in axes]
    require_points(math.prod(map(len, grids)))
    points = np.array(list(product(*grids)))
    at = partial(_fit_at, under_mar, shift, np.array([axis.share for axis in axes]))
    progress(f"Shifting {name}", 0, len(points))
    linear = regression.family is GAUSSIAN and isinstance(shift, Shift)
    fits = _if_quadratic(points, at) if linear and is_outcome(regression, name) else []
    if not fits:
        slow = under_mar.model is not None and len(points) * under_mar.m > _WORTH_PROCESSES
        pool = Workers(workers.count) if slow else workers.local(len(under_mar.sample.rows))
        for fit in pool.map(at, list(points), processes=slow):
            fits.append(fit)
            progress(f"Shifting {name}", len(fits), len(points))
    asked = {"delta" if len(axes) == 1 else f"delta_{axis.arm}": axis.asked for axis in axes}
    notices = distinct(_notices(under_mar, fits, shift))
    return Curve(name, shift.scale, asked, points, tuple(fits), axes, terms, shift, notices)


def _notices(
    under_mar: Fit, fits: list[Estimates], shift: Shift | LogOddsShift
) -> Iterator[Notice]:
    others = distinct(*(fit.notices for fit in fits if fit.firth != under_mar.firth))
    for notice in others:
        if notice not in under_mar.notices:
            yield replace(notice, fact=f"At some deltas: {notice.fact}")
    if np.isfinite(lowest := shift.limits[0]):
        name = shift.column.name
        fact = f"No value of '{name}' is shifted down past {lowest:g}, as the model needs."
        yield Notice("shift_limited", fact, "", (name,))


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
    scaled = points / np.abs(points).max(axis=0).clip(1e-300)
    z = np.vstack([np.ones(len(points)), scaled.T])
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
