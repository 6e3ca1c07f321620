"""The engine behind every fitted GLM and Cox model: aliasing, separation and covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from pybridge.errors import ModelError
from pybridge.numerics.cox import Cox
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN, ExponentialFamily
from pybridge.numerics.glm import GLM
from pybridge.numerics.linalg import (
    Array,
    Cholesky,
    apply,
    at_least,
    centre,
    combine,
    independent,
    transform,
    triangle,
)
from pybridge.numerics.newton import ALL, Likelihood, Point, maximise
from pybridge.numerics.sandwich import Sandwich


@dataclass(frozen=True)
class Problem:
    """B data sets of n rows. x is (B, p, n); the other arrays are (B, n) or (1, n)."""

    x: Array
    y: Array
    family: ExponentialFamily
    weights: Array
    offset: Array | None = None
    time: Array | None = None
    """For a Cox model, whose y is the event indicator."""

    def take(self, rows: Array | slice = slice(None), sets: slice = slice(None)) -> Problem:
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)

        def part(array: Array | None) -> Array | None:
            if array is None:
                return None
            chosen = array[sets] if len(array) > 1 else array
            return chosen[..., rows] if isinstance(rows, slice) else chosen.take(rows, axis=-1)

        arrays = {
            name: part(getattr(self, name)) for name in ("x", "y", "weights", "offset", "time")
        }
        return Problem(family=self.family, **arrays)  # type: ignore[arg-type]


def binary_problem(x: Array, happened: Array) -> Problem:
    return Problem(x, happened[None].astype(float), BINOMIAL, np.ones((1, len(happened))))


@dataclass(frozen=True)
class Solution:
    """One entry per data set. An aliased term has NaN for its coefficient and covariances."""

    coefficients: Array  # (B, p)
    covariance: Array  # (B, p, p)
    deviance: Array
    null_deviance: Array  # of a linear model; NaN for others
    pearson: Array  # Pearson's χ² over the residual df; of no use for binomial and Cox models
    rows: Array
    residual_df: Array
    separating: Array  # (B, p): the terms along which the likelihood rises for ever

    @staticmethod
    def join(parts: Sequence[Solution]) -> Solution:
        names = [field.name for field in fields(Solution)]
        return Solution(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))


class Basis(NamedTuple):
    """Orthonormal terms z that span the design, so no result depends on units or origin."""

    z: Array
    kept: Array
    to_coefficients: Array  # β[kept] = to_coefficients @ θ
    to_theta: Array
    intercept: bool
    spread: Array
    means: Array
    whitening: Array

    def applied_to(self, x: Array) -> Basis:
        """The same transformation of a similar design, which it leaves nearly orthonormal."""
        used = x if len(self.kept) == x.shape[1] else x[:, self.kept]
        return self._replace(z=transform(self.whitening, used, self.means[self.kept]))


def orthonormal(x: Array, *, baseline: bool = False) -> Basis:
    """Whiten every data set as the first; with `baseline`, constants are absorbed, as in Cox's."""
    rows = x.shape[-1]
    intercept = not baseline and x.shape[1] > 0 and bool((x[0, 0] == 1).all())
    first, means = centre(x[0]) if intercept or baseline else (x[0], np.zeros(x.shape[1]))
    if intercept:
        first[0], means[0] = 1.0, 0.0
    kept, r = independent(triangle(first) / np.sqrt(rows))
    inverse, shift = np.linalg.inv(r), np.zeros_like(r)
    if intercept:
        shift[0] = means[kept]
    back, spread = inverse - shift @ inverse, np.linalg.norm(r, axis=0)
    return Basis(x, kept, back, r + r @ shift, intercept, spread, means, inverse.T).applied_to(x)


@dataclass
class WarmStart:
    """What one fit leaves for the next of the same model, on data that differ little."""

    basis: Basis | None = None
    coefficients: Array | None = None
    information: Array | None = None
    """In that basis. It serves until the last step, which saves most of the work."""


def estimate(
    problem: Problem,
    *,
    firth: bool = False,
    sandwich: Sandwich | None = None,
    warm: WarmStart | None = None,
) -> Solution:
    """Maximum likelihood, or with `firth` the maximum under Jeffreys' penalty (Firth, 1993).

    Under separation the deviance is the limiting one, and `separating` marks the terms at fault.
    """
    family, (sets, terms, rows) = problem.family, problem.x.shape
    warm = WarmStart() if warm is None else warm
    known, start, guess = warm.basis, warm.coefficients, warm.information
    warm.basis = warm.coefficients = warm.information = None
    basis = known.applied_to(problem.x) if known else orthonormal(problem.x, baseline=family is COX)
    level = problem.y.mean() if family is GAUSSIAN and basis.intercept else 0.0
    model, unit = _likelihood(replace(problem, x=basis.z, y=problem.y - level))
    theta = _start(model, basis, None if family is GAUSSIAN else start)
    reuse = guess is not None and not firth and family is not GAUSSIAN
    try:
        optimum = maximise(
            _with_jeffreys(model, unit) if firth else model,
            np.broadcast_to(theta, (sets, len(basis.kept))),
            tolerance=1e-12 if firth else max(1e-10, 1e-13 * rows),
            reuse_below=0.02 * rows * reuse,
            fall=200,
            information=Cholesky(guess).repeated(sets) if reuse and guess is not None else None,
            limit=500 if firth else 100,
        )
        with np.errstate(all="ignore"):
            point = model(optimum.estimate)
            information = point.information(ALL)
            inverse = np.linalg.inv(information)
            step = apply(inverse, point.score) if reuse else optimum.step
            # At a finite maximum the last step is tiny; under separation it moves η by about 1.
            runaway = family.discrete & (np.abs(combine(step, basis.z)).max(axis=-1) > 0.1)
        theta = optimum.estimate + step if reuse else optimum.estimate
        condition = np.abs(inverse.trace(axis1=1, axis2=2) * information.trace(axis1=1, axis2=2))
        sound = optimum.converged & (condition < 1e13) & np.isfinite(point.value)
        sound = sound & ~runaway if known else sound | runaway
    except np.linalg.LinAlgError:
        sound = np.zeros(1, bool)
    if not sound.all():
        if sets == 1 and start is None:
            raise ModelError(
                f"The {family.name} model did not converge. Look for extreme values, "
                "or fit fewer terms."
            )
        alone = (problem.take(sets=slice(i, i + 1)) for i in range(sets))
        return Solution.join([estimate(one, firth=firth, sandwich=sandwich) for one in alone])
    residual_df = (problem.y.sum() if family is COX else rows) - len(basis.kept)
    pearson, covariance = np.ones(sets), inverse / unit
    if isinstance(model, GLM) and family is not BINOMIAL:
        pearson = unit * _pearson(model, theta)
    if sandwich:
        covariance = _robust_covariance(model, theta, inverse, sandwich)
    elif family.free_dispersion:
        covariance = covariance * pearson[:, None, None]
    if firth and sandwich:
        # Rows that are predicted perfectly have no residual, so the sandwich would collapse.
        covariance = at_least(covariance, inverse / unit * sandwich.mean_weight)
    coefficients = np.full((sets, terms), np.nan)
    coefficients[:, basis.kept] = theta @ basis.to_coefficients.T
    coefficients[:, :1] += level
    full = np.full((sets, terms, terms), np.nan)
    full[:, basis.kept[:, None], basis.kept] = (
        basis.to_coefficients @ covariance @ basis.to_coefficients.T
    )
    separating = np.zeros((sets, terms), bool)
    separating[:, basis.kept] = runaway[:, None] & _dominant(step, basis)
    if not runaway.any():
        warm.coefficients = coefficients.mean(axis=0)
        if len(basis.kept) == terms:
            warm.basis, warm.information = basis._replace(z=theta), information.mean(axis=0)[None]
    deviance = 2 * (_saturated(problem) - point.value * unit)
    null = _total_squares(problem, basis.intercept) if family is GAUSSIAN else np.nan
    counts = np.full(sets, rows), np.full(sets, residual_df)
    return Solution(
        coefficients, full, deviance, np.broadcast_to(null, sets), pearson, *counts, separating
    )


def row_scores(problem: Problem, coefficients: Array) -> Array:
    """(B, p, n): each row's part in the score at these coefficients, times the dispersion."""
    if problem.time is not None:
        model = Cox(problem.x, problem.time[0], problem.y[0], problem.weights[0], problem.offset)
        return model.residuals(coefficients)[1]
    eta = combine(coefficients, problem.x) + (0 if problem.offset is None else problem.offset)
    residual = problem.weights * (problem.y - problem.family.mean(eta)) / problem.family.k
    return problem.x * residual[:, None]


def deviance_at(problem: Problem, eta: Array) -> Array:
    """The deviance of given linear predictors (B, n), to which the offset is added."""
    model, unit = _likelihood(replace(problem, x=eta[:, None]))
    return 2 * (_saturated(problem) - model(np.ones((len(eta), 1))).value * unit)


def _saturated(problem: Problem) -> Array:
    return (problem.family.saturated(problem.y) * problem.weights).sum(axis=-1)


def _total_squares(problem: Problem, centred: bool) -> Array:
    y, weights = problem.y - (0 if problem.offset is None else problem.offset), problem.weights
    mean = centred * (weights * y).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    return (weights * (y - mean) ** 2).sum(axis=-1)


def _likelihood(problem: Problem) -> tuple[GLM | Cox, float]:
    """The likelihood in a `unit` that makes one tolerance right for any outcome and weights."""
    unit = float(problem.weights.mean())
    if problem.time is not None:
        weights = problem.weights[0] / unit
        return Cox(problem.x, problem.time[0], problem.y[0], weights, problem.offset), unit
    if problem.family.free_dispersion:
        unit *= float(problem.y.var() / problem.family.variance(problem.y.mean())) or 1.0
    return GLM(problem.x, problem.y, problem.family, problem.weights / unit, problem.offset), unit


def _start(model: GLM | Cox, basis: Basis, given: Array | None) -> Array:
    """The coefficients given, or the nearest the design comes to a constant mean."""
    if given is not None:
        return np.nan_to_num(given[..., basis.kept]) @ basis.to_theta.T
    if isinstance(model, Cox):
        return np.zeros(len(basis.kept))
    mean = (model.y * model.weights).mean() / model.weights.mean()
    with np.errstate(divide="ignore"):
        eta = model.family.link(mean)
    if model.offset is not None:
        eta -= model.offset.min() if model.family.k < 0 else model.offset.mean()
    return basis.z[0].mean(axis=-1) * np.nan_to_num(eta, posinf=10, neginf=-10)


def _with_jeffreys(model: GLM | Cox, unit: float) -> Likelihood:
    def penalised(theta: Array) -> Point:
        point = model(theta)
        information = point.information(ALL)
        inverse = np.linalg.inv(information + 1e-200 * np.eye(theta.shape[1]))
        gradient, curvature = model.log_det_derivatives(theta, inverse)
        return Point(
            point.value + 0.5 * np.linalg.slogdet(information)[1] / unit,
            point.score + 0.5 * gradient / unit,
            lambda sets: (information + 0.5 * curvature() / unit)[sets],
        )

    return penalised


def _pearson(model: GLM, theta: Array) -> Array:
    terms, rows = model.x.shape[1:]
    mean = model.family.mean(model.predictor(theta))
    with np.errstate(all="ignore"):
        squares = model.weights * (model.y - mean) ** 2 / model.family.variance(mean)
    return np.nansum(squares, axis=-1) / max(1, rows - terms)


def _robust_covariance(model: GLM | Cox, theta: Array, inverse: Array, sandwich: Sandwich) -> Array:
    if isinstance(model, Cox):
        return sandwich.covariance(inverse, model.residuals(theta)[1])
    mean = model.family.mean(model.predictor(theta))
    residual = model.weights * (model.y - mean) / model.family.k
    scores = model.x * residual[:, None]
    return sandwich.covariance(inverse, scores, lambda: model.leverage(mean, inverse))


def _dominant(step: Array, basis: Basis) -> Array:
    """The terms that carry a step, judged per standard deviation of each."""
    size = np.abs(step @ basis.to_coefficients.T) * basis.spread
    if basis.intercept and size.shape[1] > 1:
        size[:, 0] = 0
    return size >= 0.2 * size.max(axis=1, keepdims=True, initial=0)
