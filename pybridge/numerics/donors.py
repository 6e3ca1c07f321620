"""Donors in classes of similar predictions, for a stack of chains at once."""

from __future__ import annotations

import numpy as np

from pybridge.numerics.linalg import Array

_BINS_PER_CLASS = 2  # at least


def pick(values: Array, positions: Array) -> Array:
    """From values (chains or 1, n), those at each chain's own positions (chains, ...)."""
    if len(values) == 1:
        return values.take(positions)
    starts = np.arange(0, values.size, values.shape[1])
    return values.take(positions + starts.reshape(-1, *[1] * (positions.ndim - 1)))


class Classes:
    """The donors in order of their predictions (chains, n), cut into `count` equal classes.

    The order is by narrow bins, which takes one pass. A recipient falls anywhere in its bin, so
    donors with equal predictions all take their turn.
    """

    def __init__(self, predicted: Array, count: int) -> None:
        n = predicted.shape[1]
        sample = np.sort(predicted[:, :: 1 + n // 32], axis=1)
        trim = sample.shape[1] // 8
        low, high = sample[:, trim, None], sample[:, -1 - trim, None]
        self._centre = (low + high) / 2
        self._reach = (high - low) / 2 + 0.01 * (sample[:, -1:] - sample[:, :1]) + 1e-6
        self._bins = 256 if _BINS_PER_CLASS * count <= 256 else 4096
        bins = self._bin(predicted)
        self.order = np.argsort(bins, axis=1, kind="stable")
        self._sizes = np.array([np.bincount(own, minlength=self._bins) for own in bins])
        self._before = self._sizes.cumsum(axis=1) - self._sizes
        edges = np.arange(count + 1) * n // count
        self.starts, self.sizes = edges[:-1], np.diff(edges)

    def _bin(self, predicted: Array) -> Array:
        """Bins widen away from the centre, so that an outlier cannot tie all the others."""
        gap = predicted - self._centre
        gap /= np.abs(gap) + self._reach
        gap += 1
        gap *= (self._bins - 1) / 2
        return gap.astype(np.min_scalar_type(self._bins - 1))

    def of(self, wanted: Array, uniform: Array) -> Array:
        """The class of each recipient, from its prediction (chains, recipients)."""
        bins, n = self._bin(wanted).astype(np.intp), self.order.shape[1]
        place = pick(self._before, bins) + uniform * (pick(self._sizes, bins) + 1) - 0.5
        return (place * (len(self.sizes) / n)).astype(np.intp).clip(0, len(self.sizes) - 1)

    def donors(self, classes: Array, resampling: Array, uniform: Array) -> Array:
        """Donors (chains, draws, recipients) by the approximate Bayesian bootstrap.

        Each class is resampled, with the uniforms `resampling` (chains, n), and its recipients draw
        from that sample. One fewer than the class has gives its mean the right variance.
        """
        start, size = self.starts.take(classes)[:, None], self.sizes.take(classes)[:, None]
        slot = start + (uniform * (size - 1)).astype(np.intp)
        return pick(self.order, start + (pick(resampling, slot) * size).astype(np.intp))
