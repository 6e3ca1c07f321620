"""Likelihood-ratio tests: between nested fits to one data set, and pooled over imputations (D3)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pybridge.errors import ModelError
from pybridge.models.estimators.glm import Glm
from pybridge.models.joint_tests import Hypothesis
from pybridge.models.sample import Sample
from pybridge.numerics.families import GAUSSIAN, ExponentialFamily, Family
from pybridge.numerics.linalg import Array, combine
from pybridge.numerics.regression import Solution, deviance_at
from pybridge.numerics.rubin import FTest, d3

if TYPE_CHECKING:
    from pybridge.models.fit import Fit

NEEDS_LIKELIHOOD = (
    "D3 needs a linear, logistic, Poisson or Cox model of independent rows, without separation, "
    "sampling weights or IPW. Use D1."
)


def likelihood_ratio(family: Family, smaller: Solution, larger: Solution) -> FTest:
    """χ², or where dispersion is estimated its exact or quasi-likelihood F form, as R's anova."""
    k = int(smaller.residual_df[0] - larger.residual_df[0])
    df = float(larger.residual_df[0])
    if k < 1 or df < 1:
        return FTest(0.0, 0, df)
    gain = max(0.0, float(smaller.deviance[0] - larger.deviance[0])) / k
    if not family.free_dispersion:
        return FTest(gain, k, np.inf)
    return FTest(gain / larger.pearson[0] if larger.pearson[0] else np.inf, k, df)


def pooled_likelihood_ratio(fit: Fit, hypothesis: Hypothesis) -> FTest:
    """Meng and Rubin's (1992) test, with every parameter pooled, as in mitml.

    mice::D3 re-estimates the intercept and dispersion in each data set, which Meng and Rubin do
    not; its statistic differs accordingly.
    """
    sample, family = fit.sample, fit.regression.family
    # Of the families with a dispersion, only the gaussian has it in its pooled likelihood.
    poolable = fit.m == 1 or family is GAUSSIAN or not family.free_dispersion
    weighted = fit.weight_kind == "sampling" or sample.estimated_weights is not None
    if (
        fit.firth
        or fit.model
        or weighted
        or not (isinstance(family, ExponentialFamily) and poolable)
    ):
        raise ModelError(NEEDS_LIKELIHOOD)
    every = np.eye(len(fit.terms))
    free = every[fit.estimable]
    # Under the hypothesis, each contrast fixes its own coefficient given the others.
    null = free - free @ hypothesis.contrasts.T @ every[fit.positions(hypothesis.terms)]
    null = null[null.any(axis=1)]
    smaller = Glm(sample, within=null).solution()
    larger = Glm(sample, within=free).solution()
    if fit.m == 1:
        return likelihood_ratio(family, smaller, larger)
    own_0, pooled_0 = _minus_twice_log_likelihood(sample, smaller, null)
    own_1, pooled_1 = _minus_twice_log_likelihood(sample, larger, free)
    return d3(own_0 - own_1, pooled_0 - pooled_1, len(hypothesis.contrasts))


def _minus_twice_log_likelihood(
    sample: Sample, estimates: Solution, basis: Array
) -> tuple[Array, Array]:
    """In each data set, at its own estimates and at the pooled ones."""
    mean = np.nan_to_num(estimates.coefficients.mean(axis=0))[None] @ basis
    own, n = estimates.deviance, estimates.rows
    pooled = np.concatenate(
        [deviance_at(problem, combine(mean, problem.x)) for problem in sample.problems()]
    )
    if sample.regression.family is not GAUSSIAN:
        return own, pooled
    variance = (own / n).mean()
    return n * np.log(own / n) + n, n * np.log(variance) + pooled / variance
