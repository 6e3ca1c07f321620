"""Little's statistic, and its distribution under MCAR where chi-square is not that."""

from __future__ import annotations

import numpy as np

from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import Incomplete, Moments, moments_of

_FEWEST = 199  # resamples
_BATCH_CELLS = 150_000
_RIDGE = 1e-6  # per row: a rare level may be unobserved in a resample


def distances(data: Incomplete, values: Array, theta: Array) -> tuple[Array, Array]:
    """Each pattern's part of the statistic (B, patterns), and each row's own distance (B, n).

    With holes at their conditional means, r'Σ⁻¹r equals the form on the observed block alone.
    """
    residual, precision = values - theta[:, :1].mT, np.linalg.inv(theta[:, 1:])
    data.complete(residual, precision)
    white = np.linalg.cholesky(precision).mT @ residual
    starts = data.counts.cumsum() - data.counts
    sums = np.add.reduceat(white.take(np.argsort(data.pattern), axis=-1), starts, axis=-1)
    return np.einsum("bjn,bjn->bn", sums, sums) / data.counts, np.einsum(
        "bjn,bjn->bn", white, white
    )


def variance_ratio(data: Incomplete, by_row: Array, df: int) -> float:
    """The statistic's variance under MCAR, over chi-square's.

    The rows' distances have a fixed total, which narrows it when patterns are small; and heavy
    tails, as of rare binary columns, widen it by κ, their variance over a normal sample's.
    """
    size, share = data.terms - data.masks.sum(axis=1), 1 / data.counts
    cells = size @ data.counts
    kappa = ((by_row - size[data.pattern]) ** 2).sum() / (2 * cells)
    uneven = (size * data.counts) @ (share - size.sum() / cells) ** 2
    return max(1e-3, 1 + (kappa * uneven - size @ share) / df)


def resampled_p(
    data: Incomplete, moments: Moments, by_row: Array, statistic: float, most: int
) -> tuple[float, int]:
    """Complete the data once, deal the rows to the patterns at random, and test again.

    It stops early once the p-value is plainly on one side of 0.05.
    """
    random = np.random.default_rng(0)
    z = _completed(data, moments, random)[:, np.argsort(by_row)]
    mean, scatter = moments_of(z[None])
    start = np.concatenate([mean.mT, scatter / data.rows + _RIDGE * np.eye(len(z))], axis=1)
    beyond = done = 0
    while done < most and not _precise(beyond, done):
        sets = min(most - done, 100, max(1, _BATCH_CELLS // z.size))
        values = np.array([z.take(random.permutation(data.rows), axis=1) for _ in range(sets)])
        theta = np.repeat(start, sets, axis=0)
        for _ in range(50):
            theta, before = data.em_step(values, theta, _RIDGE * data.rows), theta
            if np.abs(theta - before).max(axis=(1, 2)).mean() < 0.15 / np.sqrt(data.rows):
                break
        beyond += int((distances(data, values, theta)[0].sum(axis=1) >= statistic).sum())
        done += sets
    return (beyond + 1) / (done + 1), done


def _precise(beyond: int, done: int) -> bool:
    return done >= _FEWEST and abs(beyond - 0.05 * done) > 2 * np.sqrt(0.05 * 0.95 * done)


def _completed(data: Incomplete, moments: Moments, random: np.random.Generator) -> Array:
    """Normal draws, each replaced by the observed value of the same rank, so a binary stays one."""
    residual = data.observed - moments.mean[:, None]
    noise = random.standard_normal((1, len(data.missing_rows)))
    data.complete(residual[None], np.linalg.inv(moments.covariance)[None], noise)
    z = data.observed.copy()
    for values, drawn, missing in zip(z, residual, data.masks[data.pattern].T, strict=True):
        missing_rows = np.flatnonzero(missing)
        values[missing_rows[np.argsort(drawn[missing_rows])]] = np.sort(
            random.choice(values[~missing], len(missing_rows))
        )
    return z
