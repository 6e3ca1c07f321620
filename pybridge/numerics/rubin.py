"""Combining inferences over imputations: Rubin's rules, and the tests D1, D2 and D3."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pybridge.numerics.linalg import Array
from pybridge.numerics.tails import log_f_tail


class Pooled(NamedTuple):
    estimate: Array
    std_error: Array
    df: Array
    riv: Array
    fmi: Array
    mc_error: Array


@dataclass(frozen=True)
class FTest:
    statistic: float
    k: int
    df: float
    riv: float = 0.0

    @property
    def log_p(self) -> float:
        return log_f_tail(self.statistic, self.k, self.df) if self.k else 0.0

    @property
    def p_value(self) -> float:
        return math.exp(self.log_p)


def between(estimates: Array) -> Array:
    """The covariance of estimates (m, p) between imputations; exactly zero if they are equal."""
    shifted = estimates - estimates[0]
    shifted -= shifted.mean(axis=0)
    return shifted.T @ shifted / max(1, len(estimates) - 1)


def pool_scalars(estimates: Array, variances: Array, complete_df: float | Array) -> Pooled:
    """Rubin's rules on (m, p) arrays."""
    m = len(estimates)
    spread = (estimates - estimates[0]).var(axis=0, ddof=min(1, m - 1))
    return pool_moments(estimates.mean(axis=0), variances.mean(axis=0), spread, m, complete_df)


def pool_moments(
    mean: Array, within: Array, spread: Array, m: int, complete_df: float | Array
) -> Pooled:
    """Rubin's rules, with the df of Barnard and Rubin (1999), as in mice::pool.

    Where the imputations do not differ, this is the complete-data inference: df is `complete_df`
    and fmi is 0. mice shrinks the df even then.
    """
    added = (1 + 1 / m) * spread
    with np.errstate(all="ignore"):
        share = added / (within + added)
        observed_df = (1 - share) * _shrunk(complete_df)
        df = np.where(added == 0, complete_df, 1 / (share**2 / (m - 1) + 1 / observed_df))
        riv = np.where(added == 0, 0.0, added / within)
        fmi = np.where(added == 0, 0.0, (riv + 2 / (df + 3)) / (riv + 1))
    return Pooled(mean, np.sqrt(within + added), df, riv, fmi, np.sqrt(spread / m))


def satterthwaite(contrasts: Array, covariance: Array, errors: Array) -> Array:
    """The df of each row c of `contrasts`: 2 (c'Φc)² / Var(c'Φc), given Var = Σ (c'E_k c)²."""
    variance = ((contrasts @ np.nan_to_num(covariance)) * contrasts).sum(axis=-1)
    noise = (((contrasts @ errors) * contrasts).sum(axis=-1) ** 2).sum(axis=0)
    return np.divide(2 * variance**2, noise, out=np.full(len(contrasts), np.inf), where=noise > 0)


def joint_satterthwaite(contrasts: Array, covariance: Array, errors: Array) -> float:
    """The df of an F test, from those of its independent parts (Fai and Cornelius, 1996)."""
    axes = np.linalg.eigh(contrasts @ np.nan_to_num(covariance) @ contrasts.T)[1]
    each = satterthwaite(axes.T @ contrasts, covariance, errors)
    if each.min() <= 2:
        return float(each.min())
    excess = (2 / (each - 2)).sum()  # of the F statistic's expectation, times k, over k
    return 2 + 2 * len(each) / excess if excess else math.inf


def d1(estimates: Array, covariances: Array, complete_df: float) -> FTest:
    """The pooled Wald test that k coefficients (m, k) are all zero, with Reiter's (2007) df.

    That formula needs k(m - 1) > 4 and a complete-data df well above the missing information.
    Elsewhere mice returns NaN or nonsense; we combine the large-sample and observed-data df as
    Barnard and Rubin do.
    """
    m, k = estimates.shape
    within = covariances.mean(axis=0)
    scale = np.sqrt(np.diagonal(within))
    inverse = np.linalg.inv(within / np.outer(scale, scale))
    mean = estimates.mean(axis=0) / scale
    r = float((1 + 1 / m) * (between(estimates / scale) * inverse).sum() / k)
    statistic = float(mean @ inverse @ mean / (k * (1 + r)))
    if r == 0:
        return FTest(statistic, k, complete_df)
    t, observed = k * (m - 1), _shrunk(complete_df)
    a = r * t / (t - 2) if t > 4 else math.inf
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if not 0 < c2 < math.inf:
        return FTest(statistic, k, 1 / (1 / _large_sample_df(r, k, m) + (1 + r) / observed), r)
    z = 1 / c2 + a**2 / (t - 4) * (
        c1 / ((1 + a) ** 2 * c2)
        + 8 * c1 / ((1 + a) * c2**2)
        + 4 / ((1 + a) * c2)
        + 4 / (c1 * c2)
        + 16 * c1 / c2**3
        + 8 / c2**2
    )
    return FTest(statistic, k, 4 + 1 / z, r)


def d2(chi_squares: Array, k: int) -> FTest:
    """Pool one χ²(k) statistic per imputation (Li, Meng, Raghunathan and Rubin, 1991)."""
    m = len(chi_squares)
    roots = np.sqrt(chi_squares)
    r = float((1 + 1 / m) * (roots - roots[0]).var(ddof=1))
    statistic = (chi_squares.mean() / k - r * (m + 1) / (m - 1)) / (1 + r)
    df = k ** (-3 / m) * (m - 1) * (1 + 1 / r) ** 2 if r else math.inf
    return FTest(max(0.0, float(statistic)), k, df, r)


def d3(at_own: Array, at_pooled: Array, k: int) -> FTest:
    """Pool likelihood ratios, taken at each imputation's own and at the pooled estimates.

    Meng and Rubin (1992). A negative estimate of the missing information is taken as zero.
    """
    m = len(at_own)
    r = max(0.0, float((m + 1) * (at_own.mean() - at_pooled.mean()) / (k * (m - 1))))
    statistic = max(0.0, float(at_pooled.mean())) / (k * (1 + r))
    return FTest(statistic, k, _large_sample_df(r, k, m), r)


def _large_sample_df(r: float, k: int, m: int) -> float:
    t = k * (m - 1)
    if r < 1e-100:
        return math.inf
    if t > 4:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
    return t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2


def _shrunk(df: Any) -> Any:
    """ν(ν + 1)/(ν + 3), written so that infinity stays infinite."""
    return df * (1 - 2 / (df + 3))
