"""Generalised estimating equations (Liang and Zeger, 1986), with geepack's moment estimators."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.errors import ModelError
from pybridge.numerics.families import ExponentialFamily
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import group_patterns
from pybridge.numerics.sandwich import Sandwich

CORRELATIONS = ("independence", "exchangeable", "ar1", "unstructured")
Working = Callable[[Array, Array, Array], tuple[Array, Array]]
"""Given standardised residuals (n,), weights (n,) and columns (k, n): R⁻¹ columns, and α."""


class GeeSolution(NamedTuple):
    estimate: Array
    covariance: Array
    correlation: Array
    scale: float


def solve_gee(
    x: Array,
    y: Array,
    offset: Array,
    family: ExponentialFamily,
    sandwich: Sandwich,
    working: Working,
    start: Array,
    weights: Array,
) -> GeeSolution:
    """x is (terms, rows).

    As in geepack, weights of mean 1 enter as √W R⁻¹ √W, and in α a pair has their product.
    """
    beta = start
    root_weights = np.sqrt(weights)
    with np.errstate(all="ignore"):
        for _ in range(200):
            mean = family.mean(beta @ x + offset)
            root = np.sqrt(family.variance(mean))
            pearson = (y - mean) / root
            residual, slopes = pearson * root_weights, x * (root * root_weights)
            scale = residual @ residual / len(y)
            weighted, alpha = working(pearson / np.sqrt(scale), weights, slopes)
            bread = np.linalg.inv(weighted @ slopes.T)
            step = bread @ (weighted @ residual)
            if step @ (weighted @ residual) < 1e-16 * scale * len(y) ** 0.5:
                covariance = sandwich.covariance(bread, (weighted * residual)[None])[0]
                return GeeSolution(beta + step, covariance, alpha, scale)
            if not np.isfinite(beta := beta + step).all():
                break
    raise ModelError("The GEE did not converge. Try a simpler working correlation.")


def working_correlation(name: str, subject: Array, visit: Array | None) -> Working:
    if name == "independence":
        return lambda residual, weights, columns: (columns, np.zeros(0))
    if name == "exchangeable":
        return _exchangeable(subject)
    assert visit is not None
    return _by_visit(name, subject, visit)


def _exchangeable(subject: Array) -> Working:
    size = np.bincount(subject)

    def pair_sum(values: Array) -> float:
        totals = np.bincount(subject, values)
        return float((totals**2 - np.bincount(subject, values**2)).sum())

    def working(residual: Array, weights: Array, columns: Array) -> tuple[Array, Array]:
        # R⁻¹v = (v - α Σv / (1 + (n - 1)α)) / (1 - α), whatever the size n of the cluster.
        alpha = pair_sum(weights * residual) / (pair_sum(weights) or 1)
        _require_valid(alpha < 1 and 1 + (size.max() - 1) * alpha > 0)
        share = alpha / (1 + (size - 1) * alpha)
        shifts = np.array([(np.bincount(subject, column) * share)[subject] for column in columns])
        return (columns - shifts) / (1 - alpha), np.array([alpha])

    return working


def _by_visit(name: str, subject: Array, visit: Array) -> Working:
    visits = visit.max() + 1
    seen = np.zeros((subject.max() + 1, visits))
    seen[subject, visit] = 1
    pattern, masks = group_patterns(seen.T > 0)
    rank = np.argsort(np.argsort(pattern, kind="stable"))  # subjects of one pattern side by side
    cell, edges = rank[subject] * visits + visit, np.append(0, np.bincount(pattern).cumsum())
    upper, pairs = np.triu_indices(visits, 1), masks[:, None] & masks[:, :, None]
    lag = upper[1] - upper[0]

    def pair_sums(values: Array) -> Array:
        grid = np.bincount(cell, values, seen.size).reshape(seen.shape)
        return (grid.T @ grid)[upper]

    def working(residual: Array, weights: Array, columns: Array) -> tuple[Array, Array]:
        grid = np.zeros((len(columns), seen.size))
        grid[:, cell] = columns
        grid = grid.reshape(-1, *seen.shape)
        count = pair_sums(weights)
        alpha = pair_sums(weights * residual) / np.where(count > 0, count, 1)
        correlation = np.zeros((visits, visits))
        if name == "ar1":
            alpha = _decay(alpha, lag, count)
        correlation[upper] = alpha**lag if name == "ar1" else alpha
        blocks = (correlation + correlation.T) * pairs + np.eye(visits)
        _require_valid(np.isfinite(blocks).all() and np.linalg.eigvalsh(blocks).min() > 1e-8)
        for inverse, start, stop in zip(np.linalg.inv(blocks), edges, edges[1:], strict=False):
            grid[:, start:stop] = grid[:, start:stop] @ inverse
        return grid.reshape(len(columns), -1).take(cell, axis=1), alpha

    return working


def _decay(means: Array, lag: Array, count: Array) -> Array:
    """The α for which α^lag fits all pairs' products best, by Gauss-Newton."""
    alpha = 0.5
    for _ in range(200):
        slope = lag * alpha ** (lag - 1)
        step = (count * slope) @ (means - alpha**lag) / max((count * slope) @ slope, 1e-300)
        alpha += step
        if abs(step) < 1e-13:
            break
    return np.array([alpha])


def _require_valid(valid: object) -> None:
    if not valid:
        raise ModelError(
            "The estimated working correlation is not a valid one. Choose a simpler structure."
        )
