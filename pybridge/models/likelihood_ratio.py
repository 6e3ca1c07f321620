"""Likelihood-ratio tests: between nested fits to one data set, and pooled over imputations (D3)."""

from __future__ import annotations

import numpy as np

from pybridge.errors import ModelError
from pybridge.models.estimation import maximum_likelihood
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.families import FAMILIES, Family
from pybridge.numerics.linalg import Array, combine
from pybridge.numerics.regression import Estimates, deviance_at
from pybridge.numerics.rubin import FTest, d3


def likelihood_ratio(family: Family, smaller: Estimates, larger: Estimates) -> FTest:
    """χ², or where dispersion is estimated its exact or quasi-likelihood F form, as R's anova."""
    k, df = int(smaller.residual_df[0] - larger.residual_df[0]), float(larger.residual_df[0])
    if k < 1 or df < 1:
        return FTest(0.0, 0, df)
    gain = max(0.0, float(smaller.deviance[0] - larger.deviance[0])) / k
    if not family.free_dispersion:
        return FTest(gain, k, np.inf)
    return FTest(gain / larger.pearson[0] if larger.pearson[0] else np.inf, k, df)


def pooled_likelihood_ratio(fit: Fit, contrasts: Array, chosen: Array) -> FTest:
    """Meng and Rubin's (1992) test, with every parameter pooled, as in mitml.

    mice::D3 re-estimates the intercept and dispersion in each data set, which Meng and Rubin do
    not; its statistic differs accordingly.
    """
    sample = fit.sample
    if (
        sample is None
        or fit.family not in FAMILIES
        or fit.firth
        or fit.model
        or fit.weight_kind == "sampling"
        or type(fit) is not Fit
        or (fit.m > 1 and fit.family not in ("gaussian", "binomial", "poisson", "cox"))
    ):
        raise ModelError(
            "D3 needs a linear, logistic, Poisson or Cox model of independent rows, without "
            "separation, sampling weights or IPW. Use D1."
        )
    free = np.eye(len(fit.terms))[~np.isnan(fit.estimates[0])]
    # Under the hypothesis, each contrast fixes its own coefficient given the others.
    null = free - free @ contrasts.T @ np.eye(len(fit.terms))[chosen]
    bases = null[null.any(axis=1)], free
    smaller, larger = (maximum_likelihood(sample, within=basis) for basis in bases)
    if fit.m == 1:
        return likelihood_ratio(FAMILIES[fit.family], smaller, larger)
    (own_0, pooled_0), (own_1, pooled_1) = (
        _minus_twice_log_likelihood(sample, *pair)
        for pair in zip((smaller, larger), bases, strict=True)
    )
    return d3(own_0 - own_1, pooled_0 - pooled_1, len(contrasts))


def _minus_twice_log_likelihood(
    sample: Sample, estimates: Estimates, basis: Array
) -> tuple[Array, Array]:
    """In each data set, at its own estimates and at the pooled ones."""
    mean = np.nan_to_num(estimates.coefficients.mean(axis=0))[None] @ basis
    own, n = estimates.deviance, estimates.rows
    pooled = np.concatenate(
        [deviance_at(problem, combine(mean, problem.x)) for problem in sample.problems()]
    )
    if sample.regression.family != "gaussian":
        return own, pooled
    variance = (own / n).mean()
    return n * np.log(own / n) + n, n * np.log(variance) + pooled / variance
