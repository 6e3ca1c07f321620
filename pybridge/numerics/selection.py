"""The likelihood of a GLM whose outcome is missing with logit s'α + γy, for a fixed γ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pybridge.numerics.families import BINOMIAL, GAUSSIAN, ExponentialFamily, logistic
from pybridge.numerics.linalg import Array, row_blocks

_REACH = 8.5  # standard deviations of a missing outcome
_NODES = 64


class _Rows(NamedTuple):
    """Observed or missing rows. `design` stacks x, s and the ones that carry log σ."""

    design: Array
    offset: Array
    weights: Array
    y: Array | None


class Selection:
    """θ is (β, α), and for a gaussian outcome log σ. x and s are (terms, rows); y has NaN holes.

    A missing row's likelihood sums over the values that y could take. Its score is the posterior
    mean of the complete-data score, and its information the mean information less the score's
    variance (Louis, 1982). An observed row is the case of one value.
    """

    def __init__(
        self, x: Array, s: Array, y: Array, family: ExponentialFamily, offset: Array, weights: Array
    ) -> None:
        self.family, self.centre = family, float(np.nanmean(y))
        edges = np.cumsum([0, len(x), len(s), 1][: 4 if family is GAUSSIAN else 3])
        self.spans = list(map(slice, edges, edges[1:]))
        design, absent = np.vstack([x, s, np.ones_like(y)])[: edges[-1]], np.isnan(y)
        self.parts = [
            _Rows(design[:, rows], offset[rows], weights[rows], None if lost else y[rows, None])
            for lost in (False, True)
            for every in [np.flatnonzero(absent == lost)]
            for rows in (every[block] for block in row_blocks(len(every), _NODES if lost else 1))
        ]

    def __call__(self, theta: Array, gamma: float) -> tuple[float, Array, Array]:
        """-2 log-likelihood, its gradient and its Hessian."""
        value, score, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        for rows in self.parts:
            terms, means, curvatures = self._by_row(rows, theta, gamma)
            value += terms @ rows.weights
            for i, own in enumerate(self.spans):
                weighted = rows.design[own] * rows.weights
                score[own] += weighted @ means[i]
                for j, other in enumerate(self.spans[: i + 1]):
                    information[own, other] += weighted * curvatures[i, j] @ rows.design[other].T
        return -2 * value, -2 * score, 2 * (np.tril(information) + np.tril(information, -1).T)

    def _by_row(
        self, rows: _Rows, theta: Array, gamma: float
    ) -> tuple[Array, list[Array], dict[tuple[int, int], Array]]:
        """The log-likelihood; its derivatives in η, s'α and log σ; and minus their derivatives."""
        eta, odds = ((theta[span] @ rows.design[span])[:, None] for span in self.spans[:2])
        eta = eta + rows.offset[:, None]
        sigma = np.exp(theta[-1]) if self.family is GAUSSIAN else 1.0
        y, width = (rows.y, 1.0) if rows.y is not None else self._values(eta, sigma, gamma)
        mean, density = self.family.evaluate(y, eta)
        sign = 1.0 if rows.y is None else -1.0
        chance, log_chance = logistic(sign * (odds + gamma * (y - self.centre)))
        scores = [(y - mean) / sigma**2, sign * (1 - chance)]
        known = {(0, 0): self.family.variance(mean) / sigma**2, (1, 1): chance * (1 - chance)}
        if self.family is GAUSSIAN:
            density /= sigma**2
            scores.append(-2 * density - 1)
            known |= {(2, 0): 2 * scores[0], (2, 2): -4 * density}
            density = density + np.log(width / sigma)
        elif self.family is not BINOMIAL:
            density = density + np.log(width) - gammaln(y + 1)
        joint = density + log_chance
        peak = joint.max(axis=1, keepdims=True)
        posterior = np.exp(joint - peak)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        means = [(posterior * score).sum(axis=1) for score in scores]
        curvatures = {
            (i, j): (posterior * (known.get((i, j), 0) - scores[i] * scores[j])).sum(axis=1)
            + means[i] * means[j]
            for i in range(len(scores))
            for j in range(i + 1)
        }
        return (np.log(total) + peak)[:, 0], means, curvatures

    def _values(self, eta: Array, sigma: float, gamma: float) -> tuple[Array, Array | float]:
        """Evenly spaced values for each row, and their spacing.

        The trapezoid rule is exact to about exp(-2π²/(γ·spacing)), so the spacing follows γ.
        """
        if self.family is BINOMIAL:
            return np.array([[0.0, 1.0]]), 1.0
        mean = self.family.mean(eta)
        spread = sigma * np.sqrt(self.family.variance(mean))
        step = np.minimum(0.7 * spread, 1 / max(abs(gamma), 1e-9))
        if self.family is GAUSSIAN:
            step = np.maximum(step, spread / 20)
            count = int(np.ceil(_REACH * sigma / step.flat[0]))
            return mean + step * np.arange(-count, count + 1), step
        lowest = np.floor(np.maximum(mean - _REACH * spread, 0))
        step = np.where(lowest > 0, np.floor(np.maximum(step, 1 + spread / 20)), 1)
        count = np.nan_to_num((mean + _REACH * spread + 12 - lowest) / step).max()
        return lowest + step * np.arange(min(count, 400)), step
