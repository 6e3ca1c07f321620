"""Negative binomial regression, for the outcome of a model of counts."""

from __future__ import annotations

from functools import partial

import numpy as np

from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import CONTINUOUS, Method
from pybridge.imputation.methods.posterior import draw_near_mode
from pybridge.numerics.linalg import Array, apply, combine, gram
from pybridge.numerics.newton import Point

_CLEAR = 2.0  # standard errors by which the dispersion must exceed a Poisson model's
_REACH = 3  # times the largest count observed: an outlying predictor can take a count no further


def negbin(visit: Visit) -> Array:
    """Poisson draws, each with a gamma multiplier if the counts vary more than that allows."""
    slopes, dispersion = draw_counts(visit)
    most = _REACH * max(np.nanmax(visit.y), 1)
    eta = np.minimum(combine(slopes, visit.x_missing), np.log(most))
    means = np.repeat(np.exp(eta)[:, None], visit.draws, axis=1)
    counts = [
        random.poisson(mean * random.gamma(1 / alpha, alpha, mean.shape))
        for random, mean, (alpha,) in zip(visit.random.generators, means, dispersion, strict=True)
    ]
    return visit.choose(np.minimum(counts, most))


def draw_counts(visit: Visit) -> tuple[Array, Array]:
    """Drawn coefficients, and the α (chains, 1) of the variance μ + αμ², found by moments."""
    memory, fitted = visit.memory, visit.step.fitted
    y = np.zeros((visit.chains.count, len(fitted)))
    y[:, fitted] = visit.values()
    start = np.zeros(len(visit.step.terms))
    start[0] = np.log(y[0, fitted].mean() + 1e-3)
    x = visit.x_single().astype(float)
    for _ in range(1 if "dispersion" in memory else 2):
        alpha = memory.get("dispersion", np.full((len(y), 1), 1e-6))

        def model(sets: slice, alpha: Array = alpha) -> partial[Point]:
            return partial(_point, x[sets], y[sets], alpha[sets], fitted)

        slopes = draw_near_mode(visit, model, visit.prior(), start)
        mean = np.exp(combine(memory["mode"], x).clip(max=200))
        weight = fitted / (1 + alpha * mean) ** 2
        excess = (y - mean) ** 2 * fitted.sum() / max(1, fitted.sum() - len(start)) - mean
        information = np.vecdot(weight, mean**2)
        estimate = np.vecdot(weight, excess) / information
        clear = estimate > _CLEAR * np.sqrt(2 / information)
        memory["dispersion"] = (estimate * clear).clip(1e-6, 100)[:, None]
    return slopes, memory["dispersion"]


def log_likelihood(y: Array, eta: Array, alpha: Array) -> Array:
    """Up to a constant, at a given dispersion."""
    return y * eta - (y + 1 / alpha) * np.log1p(alpha * np.exp(eta))


def _point(x: Array, y: Array, alpha: Array, fitted: Array, theta: Array) -> Point:
    eta = combine(theta, x) * fitted
    mean = np.exp(eta)
    damping = fitted / (1 + alpha * mean)
    return Point(
        log_likelihood(y, eta, alpha) @ fitted,
        apply(x, (y - mean) * damping),
        lambda sets: gram(x[sets], (mean * (1 + alpha * y) * damping**2)[sets]),
    )


NEGBIN = Method(
    "negbin",
    negbin,
    "negative binomial regression",
    CONTINUOUS,
    compatible=True,
    of_counts=True,
    in_r="negbin",
)
