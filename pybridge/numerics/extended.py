"""Fitting the families that have more than a GLM's coefficients: a dispersion, cuts or equations.

Each is maximised over orthonormal terms, so no result depends on units.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logit, logsumexp

from pybridge.errors import ModelError
from pybridge.numerics.categorical import Multinomial, Ordinal
from pybridge.numerics.linalg import Array
from pybridge.numerics.negative_binomial import NegativeBinomial
from pybridge.numerics.newton import ALL, maximise
from pybridge.numerics.regression import Basis, Problem, orthonormal

_RUNAWAY = (
    1e3  # On orthonormal terms, such a variance means a coefficient without a finite maximum.
)
_POISSON = 1e-6  # an α that is on its boundary
_NO_DISPERSION = (
    "If the counts are not overdispersed, use poisson; also look for a level with no events."
)
_SEPARATION = (
    "A level of the outcome may never occur at some level of a predictor (separation); merge "
    "levels."
)


class _Setup(NamedTuple):
    likelihood: NegativeBinomial | Multinomial | Ordinal
    start: Array
    to_estimates: Array  # estimates[kept] = to_estimates @ θ
    kept: Array
    remedy: str


def estimate_extended(problem: Problem, family: str, *, robust: bool) -> tuple[Array, Array]:
    """One data set's estimates and covariance, with NaN for aliased terms.

    The covariance inverts the observed information of all parameters; with `robust` it is the
    sandwich of that around the squares of the rows' weighted scores (HC0).
    """
    basis = orthonormal(problem.x)
    in_design = np.isin(np.arange(problem.x.shape[1]), basis.kept)
    likelihood, start, back, kept, remedy = _SETUPS[family](problem, basis, in_design)
    try:
        optimum = maximise(likelihood, start[None], tolerance=1e-10)
        theta = optimum.estimate
        with np.errstate(all="ignore"):
            covariance = np.linalg.inv(likelihood(theta).information(ALL)[0])
            sound = optimum.converged[0] and _is_interior(family, theta[0], covariance)
    except np.linalg.LinAlgError:
        sound = False
    if not sound:
        raise ModelError(f"The {family} model did not converge. {remedy}")
    if robust:
        covariance = covariance @ likelihood.score_squares(theta)[0] @ covariance
    full, square = np.full(len(kept), np.nan), np.full((len(kept), len(kept)), np.nan)
    full[kept] = back @ theta[0]
    square[np.ix_(kept, kept)] = back @ covariance @ back.T
    return full, square


def _is_interior(family: str, theta: Array, covariance: Array) -> bool:
    variances = np.diagonal(covariance).copy()
    if family == "negative_binomial":
        alpha = np.exp(theta[-1])
        if not alpha > _POISSON:
            return False
        variances[-1] *= alpha**2  # That of log α is rightly huge when α is small.
    return bool(0 < variances.min() <= variances.max() < _RUNAWAY)


def _negative_binomial(problem: Problem, basis: Basis, in_design: Array) -> _Setup:
    z, y, weights = basis.z[0], problem.y[0], problem.weights[0]
    offset = np.zeros(len(y)) if problem.offset is None else problem.offset[0]
    log_rate = logsumexp(0 * y, b=weights * y) - logsumexp(offset, b=weights)
    return _Setup(
        NegativeBinomial(z, y, weights, offset),
        np.append(z.mean(axis=1) * np.nan_to_num(log_rate, neginf=0), 0.0),
        block_diag(basis.to_coefficients, 1),
        np.append(in_design, True),
        _NO_DISPERSION,
    )


def _multinomial(problem: Problem, basis: Basis, in_design: Array) -> _Setup:
    codes, totals = _levels(problem)
    others = len(totals) - 1
    return _Setup(
        Multinomial(basis.z, codes, len(totals), problem.weights),
        np.kron(np.log(totals[1:] / totals[0]), basis.z[0].mean(axis=1)),
        np.kron(np.eye(others), basis.to_coefficients),
        np.tile(in_design, others),
        _SEPARATION,
    )


def _ordinal(problem: Problem, basis: Basis, in_design: Array) -> _Setup:
    codes, totals = _levels(problem)
    cuts, slopes = len(totals) - 1, len(basis.kept) - 1
    # θ has the thresholds first, and they refer to centred terms.
    to_beta = basis.to_coefficients[:, 1:]
    back = np.block(
        [[np.zeros((slopes, cuts)), to_beta[1:]], [np.eye(cuts), np.tile(-to_beta[0], (cuts, 1))]]
    )
    return _Setup(
        Ordinal(basis.z[:, 1:], codes, len(totals), problem.weights),
        np.append(logit(totals.cumsum()[:-1] / totals.sum()), np.zeros(slopes)),
        back,
        np.append(in_design[1:], np.ones(cuts, bool)),
        _SEPARATION,
    )


def _levels(problem: Problem) -> tuple[Array, Array]:
    """The outcome's codes (1, n), and the total weight of each level."""
    codes = np.unique(problem.y[0], return_inverse=True)[1]
    return codes[None], np.bincount(codes, problem.weights[0])


_SETUPS = {
    "negative_binomial": _negative_binomial,
    "multinomial": _multinomial,
    "ordinal": _ordinal,
}
