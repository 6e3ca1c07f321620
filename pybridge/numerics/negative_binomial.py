"""The negative binomial likelihood, with log μ = x'β + offset and variance μ + αμ²."""

from __future__ import annotations

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from pybridge.numerics.linalg import Array, gram
from pybridge.numerics.newton import Point

_SUMMED = 1000  # terms added one by one, since differences of log Γ lose digits when α is small


class NegativeBinomial:
    """One data set, with θ = (β, log α). x is (p, n); y, weights and offset are (n,).

    Up to a constant, a row gives Σ_{j<y} log(1 + αj) + yη - (y + 1/α) log(1 + αμ).
    """

    def __init__(self, x: Array, y: Array, weights: Array, offset: Array) -> None:
        self.x, self.y, self.weights, self.offset = x, y, weights, offset
        self.counts, self.position = np.unique(y, return_inverse=True)

    def __call__(self, theta: Array) -> Point:
        value, (by_eta, by_tau), curvatures = self._rows(theta[0])
        score = np.append(self.x @ by_eta, by_tau.sum())
        return Point(
            value.sum()[None], score[None], lambda sets: self._information(score, *curvatures)[None]
        )

    def scores(self, theta: Array) -> Array:
        by_eta, by_tau = self._rows(theta[0])[1]
        return np.vstack([self.x * by_eta, by_tau])[None]

    def _rows(self, theta: Array) -> tuple[Array, Array, Array]:
        """Each row's weighted value; its slopes in η and τ = log α; minus its ηη, ητ and ττ."""
        y, alpha = self.y, np.exp(theta[-1])
        eta = theta[:-1] @ self.x + self.offset
        mean, size = np.exp(eta), 1 / alpha
        log, rest = np.log1p(alpha * mean), 1 / (1 + alpha * mean)
        share = alpha * mean * rest
        rising, slope, bend = _rising(self.counts, alpha)[:, self.position]
        value = rising + y * eta - (y + size) * log
        scores = (y - mean) * rest, slope + size * log - (y + size) * share
        in_eta = (y + size) * share * rest
        curvatures = in_eta, scores[0] * share, in_eta - bend + size * (log - 2 * share)
        return self.weights * value, self.weights * scores, self.weights * curvatures

    def _information(self, score: Array, in_eta: Array, mixed: Array, in_tau: Array) -> Array:
        """The observed information, stiffened where a step would move log α by more than 1.

        The likelihood is not concave in log α. At a maximum the score is 0, so nothing is added.
        """
        slopes, border = gram(self.x[None], in_eta[None])[0], self.x @ mixed
        along = np.linalg.solve(slopes, border)
        corner = max(in_tau.sum(), along @ border + abs(score[-1] - along @ score[:-1]))
        return np.block([[slopes, border[:, None]], [border, corner]])


def _rising(counts: Array, alpha: float) -> Array:
    """(3, counts): Σ_{j<count} log(1 + αj), and its first two derivatives in log α."""
    head = np.minimum(counts, _SUMMED)
    scaled = alpha * np.arange(head.max())
    terms = np.array([np.log1p(scaled), scaled / (1 + scaled), scaled / (1 + scaled) ** 2])
    sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))[:, head.astype(np.intp)]
    size, left = 1 / alpha, counts - head
    low, high = size + head, size + counts
    rests = size * (digamma(high) - digamma(low))  # Σ 1/(1 + αj) over the terms that are left
    squares = size**2 * (polygamma(1, low) - polygamma(1, high))
    logs = gammaln(high) - gammaln(low) - left * np.log(size)
    return sums + np.array([logs, left - rests, rests - squares])
