"""The likelihood of a generalised linear model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pybridge.numerics.families import GAUSSIAN, ExponentialFamily
from pybridge.numerics.linalg import Array, apply, combine, gram
from pybridge.numerics.newton import Point, Sets


@dataclass(frozen=True)
class GLM:
    """x is (B, p, n); y, weights and offset are (B, n) or (1, n)."""

    x: Array
    y: Array
    family: ExponentialFamily
    weights: Array
    offset: Array | None = None

    def __call__(self, theta: Array) -> Point:
        # Score X w (y - μ) / k and information X w V(μ) X' / k², for every canonical link.
        mean, terms = self.family.evaluate(self.y, self.predictor(theta))
        return Point(
            (terms * self.weights).sum(axis=-1, dtype=float),
            apply(self.x, self.weights * (self.y - mean)) / self.family.k,
            lambda sets: self._information(mean, sets),
        )

    def _information(self, mean: Array, sets: Sets) -> Array:
        if self.family is GAUSSIAN:
            return self._cross_product[sets]
        return (
            gram(self.x[sets], (self.weights * self.family.variance(mean))[sets]) / self.family.k**2
        )

    @cached_property
    def _cross_product(self) -> Array:
        return gram(self.x, self.weights)

    def predictor(self, theta: Array) -> Array:
        eta = combine(theta, self.x)
        return eta if self.offset is None else eta + self.offset

    def leverage(self, mean: Array, covariance: Array) -> Array:
        """The diagonal of the hat matrix, from the inverse information."""
        weight = self.weights * self.family.variance(mean) / self.family.k**2
        return weight * ((covariance @ self.x) * self.x).sum(axis=1)

    def log_det_derivatives(
        self, theta: Array, covariance: Array
    ) -> tuple[Array, Callable[[], Array | float]]:
        """d log|information| / dθ = X (h V'(μ)), and minus its derivative at fixed leverages h.

        For binomial and Poisson models.
        """
        mean = self.family.mean(self.predictor(theta))
        leverage = self.leverage(mean, covariance)
        if self.family.name != "binomial":
            return apply(self.x, leverage), lambda: 0.0
        return apply(self.x, leverage * (1 - 2 * mean)), lambda: gram(
            self.x, 2 * leverage * mean * (1 - mean)
        )
