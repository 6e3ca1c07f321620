"""The distribution of an outcome about its least-squares prediction, in a stack of data sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pybridge.numerics.linalg import Array
from pybridge.numerics.normal_mixture import NormalMixture

_EM_STEPS, _SPREAD_STEPS = 4, 3
_CHANCE = 4.0  # χ² on one df
_SPREAD_REACH = 2.5  # SDs of the prediction, beyond which the spread is constant


@dataclass(frozen=True)
class ResidualShape:
    """y = η + c q(u) + σ exp(b u) ε, where u is η standardised and ε is a mixture of normals.

    q is the square of u, less its regression on u. A linear analysis needs none of c = 0, b = 0 or
    normal errors, so imputation must not force them on the data. Arrays are (sets, 1).
    """

    centre: Array
    spread: Array
    ends: tuple[Array, Array]
    skewness: Array
    bend: Array
    fanning: Array
    sigma: Array
    errors: NormalMixture

    @staticmethod
    def fitted(y: Array, eta: Array, weights: Array, last: ResidualShape | None) -> ResidualShape:
        """Each is (sets, rows). The mixture goes on from that of the `last` fit."""
        weights = weights.astype(np.float32)
        shares = weights / weights.sum(axis=1, keepdims=True)

        def mean(values: Array) -> Array:
            return np.vecdot(values, shares)[:, None]

        centre, spread = eta.mean(axis=1, keepdims=True), eta.std(axis=1, keepdims=True) + 1e-6
        u, residual = (eta - centre) / spread, (y - eta).astype(np.float32)
        skewness = (u * u * u).mean(axis=1, keepdims=True)
        square = u * (u - skewness) - 1
        lean = residual * square
        # The prediction's extremes rest on a few rows, so a bend that chance explains is dropped.
        chi_square = lean.sum(axis=1) ** 2 / (np.vecdot(lean, lean) + 1e-30)
        kept = 1 - _CHANCE / np.maximum(chi_square, _CHANCE)[:, None]
        bend = kept * mean(lean) / (mean(square * square) + 0.01)
        residual -= bend * square
        # Fisher scoring for a Laplace likelihood, which outliers do not sway.
        near, size, fanning = (
            u.clip(-_SPREAD_REACH, _SPREAD_REACH),
            np.abs(residual),
            np.zeros_like(bend),
        )
        centred = near - mean(near)
        for _ in range(_SPREAD_STEPS):
            relative = size * np.exp(-fanning * near) + 1e-20
            step = mean(relative * centred) / mean(relative) / (mean(centred * centred) + 0.01)
            fanning = fanning + step.clip(-0.5, 0.5)
        z = residual * np.exp(-fanning * near)
        sigma = np.sqrt(mean(z * z)) + 1e-7
        errors = (last.errors if last else NormalMixture.start(len(z))).improved(
            z / sigma, weights, _EM_STEPS
        )
        ends = u.min(axis=1, keepdims=True), u.max(axis=1, keepdims=True)
        return ResidualShape(centre, spread, ends, skewness, bend, fanning, sigma, errors)

    def log_density(self, y: Array, eta: Array) -> Array:
        """Up to a constant, for y (sets or 1, 1, rows) at predictions (sets, candidates, rows)."""
        residual = (y - eta).astype(np.float32).reshape(len(eta), -1)
        u = (eta.astype(np.float32).reshape(len(eta), -1) - self.centre) / self.spread
        u = np.minimum(np.maximum(u, self.ends[0]), self.ends[1])
        residual -= self.bend * (u * (u - self.skewness) - 1)
        log_spread = self.fanning * u.clip(-_SPREAD_REACH, _SPREAD_REACH)
        residual /= self.sigma * np.exp(log_spread)
        return (self.errors.log_density(residual) - log_spread).reshape(eta.shape)
