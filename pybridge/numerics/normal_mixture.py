"""A mixture of three normal distributions, fitted by EM to each of a stack of samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pybridge.numerics.linalg import Array

_NARROWEST = 0.05  # a component's variance, where the sample's is 1


class NormalMixture(NamedTuple):
    """Each is (samples, components), for samples of mean 0 and variance 1."""

    shares: Array
    means: Array
    variances: Array

    @staticmethod
    def start(samples: int) -> NormalMixture:
        parts = ((0.4, 0.4, 0.2), (-0.5, 0.5, 0.0), (0.4, 0.4, 2.4))
        return NormalMixture(*(np.tile(part, (samples, 1)) for part in parts))

    def improved(self, z: Array, weights: Array, steps: int) -> NormalMixture:
        """By steps of EM, on z and weights (samples, n)."""
        mixture, powers = self, np.stack([weights, weights * z, weights * z * z], axis=1)
        for _ in range(steps):
            parts = mixture._parts(z)
            parts /= parts.sum(axis=1, keepdims=True)
            count, first, second = (powers @ parts.mT).swapaxes(0, 1)
            count = count + 1  # A row of mean 0 and variance 1 keeps every component alive.
            means = first / count
            variances = np.maximum((second + 1) / count - means**2, _NARROWEST)
            mixture = NormalMixture(count / count.sum(axis=1, keepdims=True), means, variances)
        return mixture

    def log_density(self, z: Array) -> Array:
        """Up to a constant, for z (samples, n)."""
        return np.log(self._parts(z).sum(axis=1))

    def _parts(self, z: Array) -> Array:
        shares, means, variances = (part[..., None].astype(z.dtype) for part in self)
        parts = z[:, None] - means
        parts *= parts
        parts *= -0.5 / variances
        parts += np.log(shares / np.sqrt(variances))
        return np.exp(np.maximum(parts, -70, out=parts), out=parts)
