"""How well given linear predictors describe the outcome, in each data set."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pybridge.errors import ModelError
from pybridge.numerics.concordance import auc, harrell
from pybridge.numerics.families import BINOMIAL, COX
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Problem, WarmStart, deviance_at, estimate


def performance(problem: Problem, eta: Array) -> dict[str, Array]:
    """`eta` is (B, n), without the offset. Only the problem's outcome and weights are used."""
    family, ones = problem.family, np.ones((len(eta), 1, eta.shape[1]))
    whole = eta if problem.offset is None else eta + problem.offset
    y, weights = (np.broadcast_to(part, eta.shape) for part in (problem.y, problem.weights))
    both = np.concatenate([ones, eta[:, None]], axis=1)
    varies = y.any() if problem.time is not None else np.ptp(y, axis=1).all()
    slope = (
        _coefficient(replace(problem, x=both), np.array([0.0, 1.0]))
        if varies
        else np.nan * eta[:, 0]
    )
    if problem.time is not None:
        assert family is COX
        pairs = zip(whole, y, strict=True)
        found = np.array([harrell(risk, problem.time[0], event) for risk, event in pairs])
        return {"concordance": found, "calibration_slope": slope}
    intercept = _coefficient(replace(problem, x=ones, offset=whole), np.zeros(1))
    calibration = {"calibration_intercept": intercept, "calibration_slope": slope}
    mean, total = family.mean(whole), weights.sum(axis=1)
    with np.errstate(all="ignore"):
        deviance, null = deviance_at(problem, eta), estimate(replace(problem, x=ones)).deviance
    null = np.where(varies, null, np.nan)
    if family is BINOMIAL:
        return {
            "auc": np.array(list(map(auc, whole, y, weights))),
            "brier": np.vecdot(weights, y * (1 - mean) ** 2 + (1 - y) * mean**2) / total,
            "r_squared": np.expm1((deviance - null) / total)
            / np.expm1(-null / total),  # Nagelkerke
        } | calibration
    error = np.sqrt(np.vecdot(weights, (y - mean) ** 2) / total)
    return {"r_squared": 1 - deviance / null, "rmse": error} | calibration


def _coefficient(problem: Problem, start: Array) -> Array:
    """The last one, or NaN where it does not exist."""
    try:
        found = estimate(problem, warm=WarmStart(coefficients=start))
    except ModelError:
        return np.full(len(problem.x), np.nan)
    return np.where(found.separating.any(axis=1), np.nan, found.coefficients[:, -1])


def tenths(values: Array) -> Array:
    """Each value's group, cut at the deciles so that ties stay together, numbered from 0."""
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 11)))[1:-1]
    group = np.searchsorted(edges, values)
    return (np.cumsum(np.bincount(group) > 0) - 1)[group]
