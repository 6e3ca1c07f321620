"""Donors in classes of similar predictions, for a stack of chains at once."""

from __future__ import annotations

import numpy as np

from pybridge.numerics.linalg import Array

_BINS_PER_CLASS = 2  # at least
_SMALLEST = 7  # donors in a class


def pick(values: Array, positions: Array) -> Array:
    """From values (chains or 1, n), those at each chain's own positions (chains, ...)."""
    if len(values) == 1:
        return values.take(positions)
    starts = np.arange(0, values.size, values.shape[1])
    flat = positions + starts.reshape(-1, *[1] * (positions.ndim - 1))
    return values.take(flat, mode="clip")  # which is quicker than checking the positions


def as_uniform(words: Array) -> Array:
    """From random 16-bit words: four times as quick as usual, and enough to choose among donors."""
    return (words + np.float32(0.5)) * np.float32(2.0**-16)


class Classes:
    """The donors in order of their predictions (chains, n), in classes of about `size`.

    The order is by narrow bins, which takes one pass. A class is made of whole bins, so donors with
    equal predictions stay together.
    """

    def __init__(self, predicted: Array, size: float) -> None:
        chains, n = predicted.shape
        count = max(1, int(n / max(size, _SMALLEST)))
        sample = np.sort(predicted[:, :: 1 + n // 32], axis=1)
        trim = sample.shape[1] // 8
        low, high = sample[:, trim, None], sample[:, -1 - trim, None]
        self._centre = (low + high) / 2
        self._reach = (high - low) / 2 + 0.01 * (sample[:, -1:] - sample[:, :1]) + 1e-6
        self._bins = 256 if _BINS_PER_CLASS * count <= 256 else 4096
        bins = self._bin(predicted)
        self.order = np.argsort(bins, axis=1, kind="stable")
        labels = np.arange(self._bins, dtype=bins.dtype)
        each = zip(bins, self.order, strict=True)
        ends = np.array([own.searchsorted(labels, "right", order) for own, order in each])
        filled = ends.copy()
        filled[:, 1:] -= ends[:, :-1]
        middle = ends - filled / 2
        self._classes = np.minimum((middle * (count / n)).astype(np.intp), count - 1)
        flat = self._classes + count * np.arange(chains)[:, None]
        sizes = np.bincount(flat.ravel(), filled.ravel(), chains * count).astype(np.intp)
        sizes = sizes.reshape(chains, count)
        # A class that is too small borrows from both sides.
        self._sizes = np.maximum(sizes, min(n, _SMALLEST))
        starts = sizes.cumsum(axis=1) - (sizes + self._sizes) // 2
        self._starts = starts.clip(0, n - self._sizes)

    def _bin(self, predicted: Array) -> Array:
        """Bins widen away from the centre, so that an outlier cannot tie all the others."""
        gap = predicted - self._centre
        gap /= np.abs(gap) + self._reach
        gap += 1
        gap *= (self._bins - 1) / 2
        return gap.astype(np.min_scalar_type(self._bins - 1))

    def donors(self, wanted: Array, resampling: Array, uniform: Array) -> Array:
        """Donors (chains, draws, recipients) for the predictions `wanted` (chains, recipients).

        Each class is resampled, with the random 16-bit words `resampling` (chains, n), and its
        recipients draw from that sample: the approximate Bayesian bootstrap. A sample of three
        fewer than the class gives its mean the posterior variance, the spread being unknown.
        """
        own = pick(self._classes, self._bin(wanted))
        start, size = pick(self._starts, own)[:, None], pick(self._sizes, own)[:, None]
        slot = start + (uniform * np.maximum(size - 3, 1)).astype(np.intp)
        place = as_uniform(pick(resampling, slot)) * size
        return pick(self.order, start + place.astype(np.intp))
