"""The multivariate normal model for incomplete data: EM and conditional draws."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pybridge.numerics.linalg import Array, gram, transform

SINGULAR = 1e-9  # a residual variance, of a standardised column given the others
_BLOCK = 1 << 20  # elements in one stack of per-row matrices


def group_patterns(missing: Array) -> tuple[Array, Array]:
    """From a (p, n) mask: each row's pattern, and the (patterns, p) mask of those patterns."""
    packed = np.packbits(missing, axis=0)
    padded = np.zeros((missing.shape[1], -(-len(packed) // 8) * 8), np.uint8)
    padded[:, : len(packed)] = packed.T
    words = padded.view(np.uint64)
    order = np.lexsort(words.T)
    ranked = words[order]
    fresh = np.r_[True, (ranked[1:] != ranked[:-1]).any(axis=1)]
    pattern = np.empty(len(order), np.intp)
    pattern[order] = fresh.cumsum() - 1
    return pattern, missing.T[order[fresh]]


class _Block(NamedTuple):
    """Rows that each lack k columns."""

    columns: Array  # (k, patterns)
    counts: Array  # (patterns,)
    cells: Array  # (k, rows): flat positions in the data, rows sorted by pattern


class Incomplete:
    """Standardised data z (p, n) with NaN holes, arranged so that patterns share each call.

    With precision K and residuals r (zero where missing), a row's missing block m has covariance
    K_mm⁻¹ and mean -K_mm⁻¹ (K r)_m, so only that small block is ever inverted.
    """

    def __init__(self, z: Array) -> None:
        self.terms, self.rows = z.shape
        missing = np.isnan(z)
        self.pattern, self.masks = group_patterns(missing)
        self.counts = np.bincount(self.pattern)
        self.observed = np.where(missing, 0.0, z)
        self.missing_rows = np.flatnonzero(missing)
        size = self.masks.sum(axis=1)
        order = np.argsort(size[self.pattern] * len(size) + self.pattern)
        edges = np.searchsorted(size[self.pattern[order]], np.arange(self.terms + 2))
        self.blocks = []
        for k in range(1, self.terms + 1):
            for start in range(edges[k], edges[k + 1], step := max(1, _BLOCK // k**2)):
                rows = order[start : min(start + step, edges[k + 1])]
                patterns, counts = np.unique(self.pattern[rows], return_counts=True)
                columns = np.nonzero(self.masks[patterns])[1].reshape(-1, k).T.copy()
                cells = np.repeat(columns, counts, axis=1) * self.rows + rows
                self.blocks.append(_Block(columns, counts, cells))

    def complete(self, residual: Array, precision: Array, noise: Array | None = None) -> Array:
        """Set the holes of residuals (B, p, n) to their conditional means, in place.

        With standard normal `noise` (B, holes) they become draws. Without it, the result is their
        summed conditional covariance (B, p, p).
        """
        sets, size = len(residual), self.terms**2
        flat = residual.reshape(sets, -1)
        flat[:, self.missing_rows] = 0.0
        pull = transform(-precision, residual).reshape(sets, -1)
        spread, used = np.zeros(sets * size), 0
        for columns, counts, cells in self.blocks:
            pairs = columns[:, None] * self.terms + columns
            block = _invert(precision.reshape(sets, -1).take(pairs, axis=1), root=noise is not None)
            by_row = np.repeat(block, counts, axis=-1)
            found = np.einsum("bijn,bjn->bin", by_row, pull.take(cells, axis=1))
            if noise is None:
                places = pairs.ravel() + size * np.arange(sets)[:, None]
                spread += np.bincount(places.ravel(), (block * counts).ravel(), len(spread))
            else:
                found += noise[:, used : (used := used + cells.size)].reshape(found.shape)
                found = np.einsum("bijn,bin->bjn", by_row, found)
            flat[:, cells] = found
        return spread.reshape(precision.shape)

    def em_step(self, values: Array, theta: Array, ridge: float = 0) -> Array:
        """θ is (B, 1 + p, p): the mean above the covariance. The holes of `values` are ignored."""
        residual = values - theta[:, :1].mT
        spread = self.complete(residual, np.linalg.inv(theta[:, 1:]))
        shift, scatter = moments_of(residual)
        scatter += (spread + spread.mT) / 2 + ridge * np.eye(self.terms)
        return np.concatenate([theta[:, :1] + shift.mT, scatter / (self.rows + ridge)], axis=1)


def moments_of(values: Array) -> tuple[Array, Array]:
    """Of nearly centred values (B, p, n): the means (B, p, 1), and the scatter about them."""
    mean = values.mean(axis=-1, keepdims=True)
    return mean, gram(values) - values.shape[-1] * mean * mean.mT


def _invert(stack: Array, *, root: bool) -> Array:
    """For positive definite K (B, k, k, count): K⁻¹, or the triangular W with W'W = K⁻¹.

    For a small k, eliminating across the whole stack beats a LAPACK call for each matrix.
    """
    if stack.shape[1] > 24:
        matrices = np.moveaxis(stack, 3, 1)
        return np.moveaxis(np.linalg.inv(np.linalg.cholesky(matrices) if root else matrices), 1, 3)
    for j in range(stack.shape[1]):
        row, others = stack[:, j], stack[:, j + 1 :] if root else stack
        pivot, column = 1 / row[:, j, None], others[:, :, j].copy()
        others[:, :, j], row[:, j] = 0.0, 1.0
        scaled = row * pivot
        others -= column[:, :, None] * scaled[:, None]
        row[:] = scaled / np.sqrt(pivot) if root else scaled
        if root:
            row[:, j + 1 :] = 0.0
    return stack


class Moments(NamedTuple):
    mean: Array
    covariance: Array
    iterations: int
    converged: bool
    singular: bool


def em(
    data: Incomplete, *, tolerance: float = 1e-9, limit: int = 2000, ridge: float = 0
) -> Moments:
    """Maximum likelihood by EM. `ridge` adds that many rows of uncorrelated data."""
    p = data.terms

    def step(theta: Array) -> Array:
        with suppress(np.linalg.LinAlgError), np.errstate(invalid="ignore"):
            return data.em_step(data.observed[None], theta[None], ridge)[0]
        return np.nan * theta

    start = np.vstack([np.zeros(p), np.eye(p)])
    theta, iterations, converged = _fixed_point(step, start, tolerance, limit)
    return Moments(theta[0], theta[1:], iterations, converged, not converged and iterations < limit)


def _regular(theta: Array) -> bool:
    try:
        return bool(np.diagonal(np.linalg.cholesky(theta[1:])).min() ** 2 > SINGULAR)
    except np.linalg.LinAlgError:
        return False


def _fixed_point(
    step: Callable[[Array], Array], theta: Array, tolerance: float, limit: int
) -> tuple[Array, int, bool]:
    """Iterate with Anderson's acceleration: the mix of recent steps whose changes cancel best."""
    images: list[Array] = []
    changes: list[Array] = []
    for iteration in range(1, limit + 1):
        image = step(theta)
        change = (image - theta).ravel()
        if not _regular(image):
            return image if np.isfinite(image).all() else theta, iteration, False
        # Relative to the covariance itself, so that a slide towards singularity never looks still.
        relative = np.linalg.solve(image[1:], (image - theta).T)
        if np.abs(change).max() < tolerance and np.abs(relative).max() < 1e3 * tolerance:
            return image, iteration, True
        if changes and change @ change > changes[-1] @ changes[-1]:
            images, changes = [], []
        images, changes = [*images[-8:], image.ravel()], [*changes[-8:], change]
        theta = image
        if len(changes) > 1:
            moved, turned = np.diff(images, axis=0), np.diff(changes, axis=0)
            mix = np.linalg.lstsq(turned.T, change, rcond=1e-10)[0]
            guess = image - (mix @ moved).reshape(image.shape)
            if _regular(guess - np.vstack([np.zeros(len(image) - 1), image[1:] / 2])):
                theta = guess
    return image, limit, False
