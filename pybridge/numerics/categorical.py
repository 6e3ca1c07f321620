"""Likelihoods for a response with several levels: multinomial and proportional odds.

x is (B, p, n). Codes (0 .. levels-1) are (B, n) or (1, n), and weights (1, n).
"""

from __future__ import annotations

import numpy as np

from pybridge.numerics.families import logistic
from pybridge.numerics.linalg import Array, apply, combine, cross, gram
from pybridge.numerics.newton import Point, Sets


def _indicators(codes: Array, levels: int, weights: Array) -> Array:
    return (codes[:, None] == np.arange(levels)[:, None]) * weights[:, None]


class Multinomial:
    """log P(level j)/P(level 0) = x'θ_j, with the θ_j laid end to end."""

    def __init__(self, x: Array, codes: Array, levels: int, weights: Array) -> None:
        self.x, self.weights = x, weights
        self.counts = _indicators(codes, levels, weights)

    def __call__(self, theta: Array) -> Point:
        probability, log_probability = self.evaluate(theta, self.x)
        return Point(
            (self.counts * log_probability).sum(axis=(1, 2), dtype=float),
            cross(self._residuals(probability), self.x).reshape(theta.shape),
            lambda sets: self._information(self.x[sets], probability[sets, 1:]),
        )

    def scores(self, theta: Array) -> Array:
        """(B, k, n): each row's part in the score."""
        residuals = self._residuals(self.evaluate(theta, self.x)[0])
        return (residuals[:, :, None] * self.x[:, None]).reshape(*theta.shape, -1)

    def _residuals(self, probability: Array) -> Array:
        return (self.counts - self.weights[:, None] * probability)[:, 1:]

    @staticmethod
    def evaluate(theta: Array, x: Array) -> tuple[Array, Array]:
        """Probabilities (B, levels, n) and their logarithms."""
        slopes = theta.astype(x.dtype).reshape(len(theta), -1, x.shape[1])
        eta = np.concatenate([np.zeros_like(slopes[:, :1]), slopes], axis=1) @ x
        eta -= eta.max(axis=1, keepdims=True)
        odds = np.exp(eta)
        total = odds.sum(axis=1, keepdims=True)
        return odds / total, eta - np.log(total)

    def _information(self, x: Array, probability: Array) -> Array:
        # Block (j, k) is X diag(w p_j (δ_jk - p_k)) X'.
        (sets, others, _), terms = probability.shape, x.shape[1]
        total = np.empty((sets, others, terms, others, terms))
        for j in range(others):
            weights = self.weights * probability[:, j]
            total[:, j, :, j] = gram(x, weights * (1 - probability[:, j]))
            for k in range(j):
                total[:, j, :, k] = total[:, k, :, j] = -gram(x, weights * probability[:, k])
        return total.reshape(sets, others * terms, -1)


class Ordinal:
    """logit P(y <= j) = α_j - x'β, with θ = (α, β) and no intercept in x.

    With a and b the logits above and below a row's level, its probability factors as
    F(a) F(-b) (1 - exp(b - a)): two binary terms, and one that depends on the thresholds alone.
    """

    def __init__(self, x: Array, codes: Array, levels: int, weights: Array) -> None:
        counts = _indicators(codes, levels, weights)
        self.x, self.cuts = x, levels - 1
        self.upper, self.lower = counts[:, :-1], counts[:, 1:]
        self.inner = counts[:, 1:-1].sum(axis=-1, dtype=float)
        self.has_upper, self.has_lower = self.upper.sum(axis=1), self.lower.sum(axis=1)
        self.is_upper, self.is_lower = np.sign(self.upper), np.sign(self.lower)
        self.gaps = np.diff(np.eye(self.cuts), axis=0)

    def __call__(self, theta: Array) -> Point:
        (above, log_above), (below, log_below), gap = self._factors(theta)
        value = (self.has_upper * log_above + self.has_lower * log_below).sum(axis=-1, dtype=float)
        value += (self.inner * np.log(-np.expm1(-gap))).sum(axis=-1)
        push = self.inner / np.expm1(gap)
        by_alpha = apply(self.upper, 1 - above) - apply(self.lower, 1 - below) + push @ self.gaps
        by_beta = apply(self.x, self.has_lower * (1 - below) - self.has_upper * (1 - above))

        def information(sets: Sets) -> Array:
            density = self.upper * (above * (1 - above))[:, None]
            density += self.lower * (below * (1 - below))[:, None]
            stiffness = push / -np.expm1(-gap)
            cuts = self.gaps.T @ (stiffness[..., None] * self.gaps)
            cuts += density.sum(axis=-1)[..., None] * np.eye(self.cuts)
            mixed = -cross(density, self.x)
            return np.block([[cuts, mixed], [mixed.mT, gram(self.x, density.sum(axis=1))]])[sets]

        return Point(value, np.concatenate([by_alpha, by_beta], axis=1), information)

    def scores(self, theta: Array) -> Array:
        """(B, k, n): each row's part in the score."""
        (above, _), (below, _), gap = self._factors(theta)
        sides = self.upper * (1 - above)[:, None] - self.lower * (1 - below)[:, None]
        push = self.upper[:, 1:] / np.expm1(gap)[..., None]
        by_beta = -self.x * sides.sum(axis=1, keepdims=True)
        return np.concatenate([sides + self.gaps.T @ push, by_beta], axis=1)

    def _factors(self, theta: Array) -> tuple[tuple[Array, Array], tuple[Array, Array], Array]:
        """F(a) and F(-b), each with its logarithm, and the gaps between the thresholds."""
        alpha, eta = theta[:, : self.cuts], combine(theta[:, self.cuts :], self.x)
        above = logistic(combine(alpha, self.is_upper) - eta)
        below = logistic(eta - combine(alpha, self.is_lower))
        return above, below, np.diff(alpha)

    @staticmethod
    def probabilities(theta: Array, x: Array) -> Array:
        """(B, levels, n). Drawn thresholds may cross, so they are sorted."""
        cuts = theta.shape[1] - x.shape[1]
        eta = np.sort(theta[:, :cuts])[..., None] - combine(theta[:, cuts:], x)[:, None]
        return np.diff(logistic(eta)[0], axis=1, prepend=0, append=1)
