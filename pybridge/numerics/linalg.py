"""Linear algebra on stacks of small matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

Array = NDArray[Any]

ALIAS_TOLERANCE = 1e-7  # share of a column's length left by the earlier ones; R's glm uses the same
_SMALL_PRODUCT, _SHORTEST, _LONGEST = 1_000_000, 448, 2048  # multiplications; rows; rows
_LONG = 20_000  # elements
_BLOCK = 1 << 17  # elements: a weighted copy of this size stays in the cache


def combine(coefficients: Array, x: Array) -> Array:
    """Linear predictors: (B, p) and (B, p, n) give (B, n), in the precision of `x`."""
    return (coefficients.astype(x.dtype, copy=False)[..., None, :] @ x)[..., 0, :]


def apply(matrix: Array, vector: Array) -> Array:
    """Matrix-vector products: (B, p, n) and (B, n) give (B, p)."""
    if matrix.ndim == 3 and len(matrix) == len(vector) and matrix[0].size > _LONG:
        # matmul keeps the GIL when its result is small, however long the work; dot lets it go.
        return np.array(
            [m.dot(v) if m.flags.forc else m @ v for m, v in zip(matrix, vector, strict=True)]
        )
    return (matrix @ vector[..., None])[..., 0]


def cross(few: Array, x: Array) -> Array:
    """(B, k, n) and (B, p, n) give (B, k, p). For a small k, this beats one matrix product."""
    return np.stack([apply(x, few[:, j]) for j in range(few.shape[1])], axis=1)


def row_blocks(rows: int, width: int) -> list[slice]:
    """Slices of the rows that bound the size of a temporary with `width` terms."""
    size = max(512, _BLOCK // max(1, width))
    return [slice(start, start + size) for start in range(0, rows, size)]


def gram(x: Array, weights: Array | None = None) -> Array:
    """X W X', summed in double precision.

    BLAS has a kernel for small products that beats both its large and its symmetric ones, so a
    narrow design goes in short blocks.
    """
    terms, rows = x.shape[1:]
    total = np.zeros((max(len(x), 1 if weights is None else len(weights)), terms, terms))
    size = _SMALL_PRODUCT // max(1, terms) ** 2
    if size < _SHORTEST:
        for block in row_blocks(rows, terms):
            part = (
                x[..., block]
                if weights is None
                else x[..., block] * np.sqrt(weights[:, None, block])
            )
            total += part @ part.mT
        return total
    for start in range(0, rows, size := min(size, _LONGEST)):
        part = x[..., start : start + size]
        if weights is None:  # Leaving one term out keeps NumPy from the symmetric routine.
            total[:, 1:] += part[:, 1:] @ part.mT
        else:
            total += (part * weights[:, None, start : start + size]) @ part.mT
    if weights is None and terms:
        total[:, 0], total[:, 0, 0] = total[:, :, 0], np.vecdot(x[:, 0], x[:, 0])
    return total


def transform(matrix: Array, x: Array, origin: Array | None = None) -> Array:
    """matrix @ (x - origin) for a long x, by the same short blocks."""
    terms = matrix.shape[-2]
    out = np.empty((len(x), terms, x.shape[-1]))
    size = max(_SHORTEST, _SMALL_PRODUCT // max(1, terms) ** 2)
    for start in range(0, x.shape[-1], size):
        part = x[..., start : start + size]
        part = part if origin is None else part - origin[:, None]
        np.matmul(matrix, part, out=out[..., start : start + size])
    return out


def upper_factor(matrix: Array) -> Any:
    return np.linalg.qr(matrix, mode="r")


def triangle(x: Array) -> Array:
    """R of the QR decomposition of x', for x of shape (p, n), padded to be square.

    Where no term comes near the span of the others, the Cholesky factor of xx' is that R.
    """
    square = gram(x[None])[0]
    r, failed = dpotrf(square)
    if (
        not failed
        and (np.diagonal(r) ** 2 > 1e-4 * np.diagonal(square)).all()
        and np.isfinite(r).all()
    ):
        return r
    r = np.zeros((len(x), len(x)))
    for block in row_blocks(x.shape[1], len(x) // 4):
        r = upper_factor(np.concatenate([r.T, x[:, block]], axis=1).T)
    return r


def independent(r: Array, tolerance: float = ALIAS_TOLERANCE) -> tuple[Array, Array]:
    """From a `triangle`: the columns that the earlier ones do not span, and their own triangle."""
    length = np.linalg.norm(r, axis=0)
    kept = np.arange(len(r))
    while (lost := np.flatnonzero(np.abs(np.diagonal(r)) <= tolerance * length[kept])).size:
        kept = np.delete(kept, lost[0])
        r = upper_factor(np.delete(r, lost[0], axis=1))
    return kept, r


def spanning(covariance: Array) -> Array:
    """The variables with this covariance that the earlier ones do not determine."""
    spread = np.sqrt(np.diagonal(covariance).clip(1e-300))
    sizes, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    root = np.sqrt(sizes.clip(0))[:, None] * axes.T
    return independent(upper_factor(root), 1e-6)[0]  # A root has half the digits.


def centre(x: Array) -> tuple[Array, Array]:
    """Terms (p, n) less their means, and the means. A constant becomes exactly zero."""
    first = x[:, :1]
    shifted = x - first
    mean = shifted.mean(axis=1, keepdims=True)
    shifted -= mean
    return shifted, (first + mean)[:, 0]


def standardise(x: Array) -> tuple[Array, Array, Array]:
    """Terms (p, n) with NaN holes, at mean 0 and SD 1 over observed cells; the means; the SDs."""
    z = np.empty_like(x)
    mean, scale = np.zeros(len(x)), np.ones(len(x))
    for j, values in enumerate(x):
        seen = values[~np.isnan(values)]
        if seen.size:
            mean[j], scale[j] = seen.mean(), seen.std() or 1.0
        np.divide(values - mean[j], scale[j], out=z[j])
    return z, mean, scale


def pairwise_correlation(z: Array) -> tuple[Array, Array]:
    """Correlations of standardised terms (p, n) over the rows each pair shares; the row counts."""
    count, total, square, product = np.zeros((4, len(z), len(z)))
    for block in row_blocks(z.shape[1], len(z)):
        seen = ~np.isnan(z[:, block])
        values, mask = np.where(seen, z[:, block], 0.0), seen.astype(float)
        count += mask @ mask.T
        total += values @ mask.T
        square += values**2 @ mask.T
        product += values @ values.T
    with np.errstate(all="ignore"):
        spread = square - total**2 / count
        spread[~(spread > 1e-9 * count)] = np.inf
        correlation = (product - total * total.T / count) / np.sqrt(spread * spread.T)
    return np.nan_to_num(correlation), count


def at_least(covariance: Array, floor: Array) -> Array:
    """The covariance, raised in each direction in which it is below the floor."""
    root = np.linalg.cholesky(floor)
    relative = np.linalg.solve(root, np.linalg.solve(root, covariance).mT)
    ratios, directions = np.linalg.eigh(relative)
    axes = root @ directions
    return (axes * np.maximum(ratios, 1)[..., None, :]) @ axes.mT


class Cholesky:
    """A stack of positive definite matrices, factored once for several solves."""

    def __init__(self, matrices: Array) -> None:
        self.roots = list(matrices)
        self.renew(np.arange(len(matrices)), matrices)

    def renew(self, positions: Array, matrices: Array) -> None:
        for position, matrix in zip(positions, matrices, strict=True):
            root, failed = dpotrf(matrix.T, clean=False)
            if failed:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            self.roots[position] = root

    def repeated(self, count: int) -> Cholesky:
        copy = Cholesky(np.empty((0, 0, 0)))
        copy.roots = self.roots * count
        return copy

    def solve(self, vectors: Array) -> Array:
        return self._each(dpotrs, vectors)

    def draw(self, noise: Array) -> Array:
        """N(0, matrix⁻¹) from standard normal noise z: with R'R = matrix, solve Rx = z."""
        return self._each(dtrtrs, noise)

    def _each(self, routine: Any, vectors: Array) -> Array:
        if not vectors.size:
            return np.zeros(vectors.shape)
        return np.array([routine(r, v)[0] for r, v in zip(self.roots, vectors, strict=True)])
