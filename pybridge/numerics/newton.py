"""Newton's method with step halving, for a stack of concave log-likelihoods at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.numerics.linalg import Array, Cholesky, apply

Sets = Array | slice
ALL = slice(None)


class Point(NamedTuple):
    """A log-likelihood (B,) and its score (B, k).

    The information is made on demand, for the data sets chosen.
    """

    value: Array
    score: Array
    information: Callable[[Sets], Array]


Likelihood = Callable[[Array], Point]


class Optimum(NamedTuple):
    estimate: Array
    information: Cholesky  # as last used, before the final step
    step: Array  # the final step
    converged: Array


def maximise(
    likelihood: Likelihood,
    start: Array,
    *,
    tolerance: float,
    reuse_below: float = 0.0,
    fall: float = 4,
    information: Cholesky | None = None,
    limit: int = 100,
) -> Optimum:
    """Climb until the Newton decrement, a squared distance in standard errors, is below tolerance.

    The information is kept from one step to the next while the decrement is below `reuse_below`
    and falls by the factor `fall`. The first step may use an `information` from a similar problem.
    """
    with np.errstate(all="ignore"):
        theta, point = start, likelihood(start)
        fresh = information is None
        information = information or Cholesky(point.information(ALL))
        acceptable = np.full(len(theta), reuse_below)
        for _ in range(limit):
            step, decrement = _direction(information, point)
            stale = np.flatnonzero(decrement > np.maximum(acceptable, tolerance))
            if stale.size and not fresh:
                information.renew(
                    stale, point.information(ALL if len(stale) == len(theta) else stale)
                )
                step, decrement = _direction(information, point)
            active = decrement >= tolerance
            if not active.any():
                break
            theta, point = _advance(
                likelihood, theta, point, step * active[:, None], tolerance / 100
            )
            fresh, acceptable = False, np.minimum(reuse_below, decrement / fall)
    return Optimum(theta + step, information, step, decrement < tolerance)


def _direction(information: Cholesky, point: Point) -> tuple[Array, Array]:
    step = information.solve(point.score)
    return step, np.abs((step * point.score).sum(axis=-1))


def _advance(
    likelihood: Likelihood, theta: Array, point: Point, step: Array, slack: float
) -> tuple[Array, Point]:
    floor = point.value - slack - 1e-13 * np.abs(point.value)
    for _ in range(60):
        trial = likelihood(theta + step)
        worse = ~(trial.value >= floor)  # NaN marks a step out of the parameter space
        if not worse.any():
            break
        step = np.where(worse[:, None], step / 2, step)
    return theta + step, trial


def with_prior(likelihood: Likelihood, precision: Array) -> Likelihood:
    """The log-posterior under a normal prior with mean zero."""

    def posterior(theta: Array) -> Point:
        point, pull = likelihood(theta), apply(precision, theta)
        return Point(
            point.value - 0.5 * (theta * pull).sum(axis=-1),
            point.score - pull,
            lambda sets: point.information(sets) + precision,
        )

    return posterior
