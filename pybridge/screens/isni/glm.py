"""The index of local sensitivity to nonignorability, for generalised linear models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma

from pybridge.data.table import Source
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.families.positive import GAMMA
from pybridge.formula.formula import Formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.formula.parameters import Role
from pybridge.models.estimators.glm import Glm
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.models.weights import KINDS
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN, QUASIPOISSON, ExponentialFamily
from pybridge.numerics.linalg import Array, apply, combine
from pybridge.numerics.regression import Problem, estimate
from pybridge.numerics.rubin import pool_scalars
from pybridge.results import Result
from pybridge.text import counted, listed, number

SENSITIVE = 0.5  # a standardized index
_SMALL_DISPERSION = 1e-7  # below this, a Gamma model's is its mean deviance to within rounding


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Isni(Result):
    """Each coefficient under MAR, and how fast it moves away from there.

    `standardized` is that speed in standard errors for each SD of the outcome.

    >>> pb.isni("delirium ~ male", pb.demo_cohort()).largest()[0]
    'male'
    """

    terms: tuple[str, ...]
    estimate: Array
    std_error: Array
    isni: Array
    sd_outcome: float
    """1 for a binary or count outcome."""
    n_missing: int
    firth: bool = False
    sample: Sample
    missing_matrix: ModelMatrix
    threshold: float = SENSITIVE

    @property
    def formula(self) -> str:
        return str(self.sample.regression.formula)

    @property
    def family(self) -> str:
        return self.sample.regression.family.name

    @property
    def missing_model(self) -> str:
        return str(self.missing_matrix.formula)

    @property
    def n(self) -> int:
        return len(self.sample.rows)

    @property
    def m(self) -> int:
        return self.sample.source.m

    @property
    def standardized(self) -> Array:
        return np.abs(self.isni) / (self.sd_outcome * self.std_error)

    def largest(self, among: tuple[str, ...] | None = None) -> tuple[str, float]:
        """The most sensitive slope, and its standardized index."""
        slopes = {p.name for p in self.sample.matrix.parameters if p.role is Role.SLOPE}
        slopes &= set(among or self.terms)
        pairs = zip(self.terms, self.standardized.tolist(), strict=True)
        sizes = [(term, size) for term, size in pairs if term in slopes and not np.isnan(size)]
        return max(sizes, key=lambda pair: pair[1], default=("", 0.0))

    def rows_used(self) -> str:
        words = f"{self.n:,} rows, {self.n_missing:,} with a missing outcome"
        return f"{words}, predictors from {self.m} imputations" if self.m > 1 else words

    def verdict(self) -> str:
        term, size = self.largest()
        if not self.n_missing:
            return "No outcome is missing in the rows used, so every index is zero."
        if not term:
            return "The model has no coefficient but the intercept."
        word = "Sensitive" if size >= self.threshold else "Insensitive"
        return (
            f"{word} to small departures from missing at random: the largest standardized index "
            f"is {number(size, 2)} ({term}), against a threshold of {self.threshold}."
        )

    def heading(self) -> str:
        penalty = ", Firth's penalty" if self.firth else ""
        return (
            f"ISNI ({self.family}): {self.formula}\nMissingness model: {self.missing_model}\n"
            f"{self.rows_used()}{penalty}\n{self.verdict()}"
        )

    def tidy(self) -> pd.DataFrame:
        keys = ("estimate", "std_error", "isni", "standardized")
        with np.errstate(divide="ignore"):
            figures = {key: getattr(self, key) for key in keys}
            return pd.DataFrame({"term": self.terms, **figures, "c": 1 / self.standardized})

    def summary(self) -> dict[str, Any]:
        term, size = self.largest()
        keys = ("formula", "family", "missing_model", "n", "n_missing", "m", "firth")
        return {key: getattr(self, key) for key in keys} | {"most_sensitive": term, "largest": size}


def local_sensitivity(
    source: Source,
    regression: Regression,
    missing: Formula | None = None,
    threshold: float = SENSITIVE,
) -> Isni:
    formula = regression.formula
    family = regression.family
    if family is COX or not isinstance(family, ExponentialFamily):
        raise DataError(f"ISNI does not apply to the {family} family.")
    if formula.pair:
        raise DataError("Write grouped data as events/trials, with the trials as weights.")
    missing = missing or Formula((), formula.terms)
    if overlap := [name for name in missing.predictors if name in formula.outcomes]:
        raise DataError(
            f"The missingness model cannot hold {listed(overlap)}: the outcome's part in it is "
            "what ISNI varies."
        )
    sample = Sample.of(source, regression, keep_missing_outcome=True)
    if sample.ragged:
        raise DataError(
            "A predictor is still missing in some imputations; give it a value with otherwise=."
        )
    missing_matrix = ModelMatrix(missing)
    plain = Glm(replace(sample, regression=replace(regression, robust=None)))
    estimates = plain.solution()
    notices = plain.aliasing(estimates.coefficients) + plain.notices
    beta = np.nan_to_num(estimates.coefficients)
    rank = int(np.isfinite(estimates.coefficients[0]).sum())
    inverse = estimates.covariance
    if family.free_dispersion:  # The engine's is Pearson's on rows, not on frequencies.
        inverse = inverse / estimates.pearson[:, None, None]
    indices = []
    variances = []
    for draws in sample.batches():
        problem = sample.problem(draws)
        block = slice(draws.start, draws.stop)
        absent = np.isnan(problem.y[0])
        seen = problem.take(~absent)
        s = missing_matrix.build(sample.lookup(draws), len(draws), len(sample.rows))
        _require_complete(s, missing, sample)
        mean = _means(problem, beta[block])
        fitted, usual = _dispersions(seen, mean[:, ~absent], estimates.deviance[block], rank)
        chance = _chance_observed(s, absent, problem.weights)
        pull = apply(problem.x, problem.weights * chance * absent * family.variance(mean))
        # ISNI = k φ (Σ_obs w v x x')⁻¹ Σ_mis w h v x, and `inverse` is k² times that inverse.
        indices.append(fitted[:, None] / family.k * apply(np.nan_to_num(inverse[block]), pull))
        variances.append(usual[:, None] * np.diagonal(inverse[block], axis1=1, axis2=2))
    if regression.robust:
        sandwich = Glm(sample).solution().covariance
        variances = [np.diagonal(sandwich, axis1=1, axis2=2)]
        notices.append(Notice("sampling_weights", f"Weights are taken as {KINDS['sampling']}."))
    pooled = pool_scalars(estimates.coefficients, np.concatenate(variances), np.inf)
    return Isni(
        terms=tuple(sample.matrix.names),
        estimate=pooled.estimate,
        std_error=pooled.std_error,
        isni=np.where(np.isnan(pooled.estimate), np.nan, np.concatenate(indices).mean(axis=0)),
        sd_outcome=_sd_outcome(seen),
        n_missing=int(absent.sum()),
        firth=plain.firth,
        sample=sample,
        missing_matrix=missing_matrix,
        threshold=threshold,
        notices=distinct(regression.notices, sample.notices, notices, _dropped(sample)),
        **source.table.origin,
    )


def _means(problem: Problem, beta: Array) -> Array:
    eta = combine(beta, problem.x) + (0 if problem.offset is None else problem.offset)
    mean = problem.family.mean(eta)
    has_inverse_link = problem.family.k < 0
    if has_inverse_link and not (mean > 0).all():
        raise ModelError(
            f"The {problem.family} model predicts no valid mean for some rows with a missing "
            "outcome, so ISNI is undefined."
        )
    return mean


def _require_complete(s: Array, missing: Formula, sample: Sample) -> None:
    if not np.isfinite(s).all():
        lookup = sample.lookup(range(1))
        incomplete = [name for name in missing.predictors if np.isnan(lookup(name)).any()]
        if not incomplete:
            raise DataError(f"A term of the missingness model {missing} is undefined in some rows.")
        raise DataError(
            f"{listed(incomplete)} in the missingness model has missing values. Impute first and "
            "pass the imputations to isni, or leave it out of that model."
        )


def _chance_observed(s: Array, absent: Array, weights: Array) -> Array:
    """Only the probabilities matter, so separation and aliasing here are harmless."""
    if not absent.any():
        return np.ones((1, len(absent)))
    alpha = estimate(Problem(s, absent[None].astype(float), BINOMIAL, weights)).coefficients
    return BINOMIAL.mean(-combine(np.nan_to_num(alpha), s))


def _dispersions(seen: Problem, mean: Array, deviance: Array, rank: int) -> tuple[Array, Array]:
    """The maximum-likelihood dispersion, and the one that isni's standard errors use."""
    family = seen.family
    total = seen.weights.sum(axis=-1)
    if not family.free_dispersion:
        return np.ones(len(mean)), np.ones(len(mean))
    if (total <= rank).any():
        raise DataError(
            "ISNI reads weights as frequencies, and these add up to fewer rows than there are "
            "terms."
        )
    chi_square = (seen.weights * (seen.y - mean) ** 2 / family.variance(mean)).sum(axis=-1)
    pearson = chi_square / (total - rank)
    if family is QUASIPOISSON:
        return pearson, pearson
    fitted = deviance / total
    if family is GAMMA:
        fitted = np.array([_gamma_dispersion(each) for each in fitted])
    return fitted, fitted if family is GAUSSIAN else pearson


def _gamma_dispersion(mean_deviance: float) -> float:
    """The φ at which -log φ - digamma(1/φ), which lies between φ/2 and φ, is half of this."""
    from scipy.optimize import brentq

    def excess(ratio: float) -> float:
        shape = 1 / (ratio * mean_deviance)
        return np.log(shape) - digamma(shape) - mean_deviance / 2

    if mean_deviance < _SMALL_DISPERSION:
        return mean_deviance
    return mean_deviance * brentq(excess, 0.25, 2)


def _sd_outcome(seen: Problem) -> float:
    if seen.family.discrete:
        return 1.0
    weights = seen.weights[0]
    centred = seen.y[0] - np.average(seen.y[0], weights=weights)
    return float(np.sqrt(weights @ centred**2 / (weights.sum() - 1)))


def _dropped(sample: Sample) -> list[Notice]:
    table = sample.table
    formula = sample.regression.formula
    incomplete = tuple(c.name for c in table.columns(formula.predictors) if c.missing_rows.size)
    if sample.pooled or not incomplete:
        return []
    lost = ~table.complete_rows(incomplete)
    outcomes = (lost & ~table.complete_rows(formula.outcomes)).sum()
    fact = (
        f"{counted(int(lost.sum()), 'row')} with missing predictors ({listed(incomplete)}) were "
        f"left out, with {outcomes:,} of the missing outcomes. That understates the index."
    )
    return [Notice("isni_understated", fact, "Impute first and pass the imputations.", incomplete)]
