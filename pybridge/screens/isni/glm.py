"""The index of local sensitivity to nonignorability, for generalised linear models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma

from pybridge.data.table import Source
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.families.positive import GAMMA
from pybridge.formula.formula import Formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.formula.parameters import INTERCEPT
from pybridge.imputation.imputations import Imputations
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


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Isni(Result):
    terms: tuple[str, ...]
    estimate: Array
    std_error: Array
    isni: Array
    sd_outcome: float
    """1 for a binary or count outcome."""
    formula: str
    family: str
    missing_model: str
    n: int
    n_missing: int
    m: int
    firth: bool
    sample: Sample
    missing_matrix: ModelMatrix
    threshold: float = 0.5

    @property
    def standardized(self) -> Array:
        return np.abs(self.isni) / (self.sd_outcome * self.std_error)

    def largest(self, among: tuple[str, ...] | None = None) -> tuple[str, float]:
        """The most sensitive coefficient but the intercept, and its standardized index."""
        pairs = zip(self.terms, self.standardized.tolist(), strict=True)
        slopes = [
            (t, s)
            for t, s in pairs
            if t != INTERCEPT and t in (among or self.terms) and not np.isnan(s)
        ]
        return max(slopes, key=lambda pair: pair[1], default=("", 0.0))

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
        facts = f"{self.n:,} rows, {self.n_missing:,} with a missing outcome"
        facts += (
            f", predictors from {self.m} imputations" * (self.m > 1)
            + ", Firth's penalty" * self.firth
        )
        return (
            f"ISNI ({self.family}): {self.formula}\nMissingness model: "
            f"{self.missing_model}\n{facts}\n{self.verdict()}"
        )

    def tidy(self) -> pd.DataFrame:
        with np.errstate(divide="ignore"):
            figures = {"estimate": self.estimate, "std_error": self.std_error, "isni": self.isni}
            return pd.DataFrame(
                {
                    "term": self.terms,
                    **figures,
                    "standardized": self.standardized,
                    "c": 1 / self.standardized,
                }
            )

    def summary(self) -> dict[str, Any]:
        term, size = self.largest()
        keys = ("formula", "family", "missing_model", "n", "n_missing", "m", "firth")
        return {key: getattr(self, key) for key in keys} | {"most_sensitive": term, "largest": size}


def local_sensitivity(
    source: Source, regression: Regression, missing: Formula | None = None, threshold: float = 0.5
) -> Isni:
    formula, family = regression.formula, regression.family
    if family is COX or not isinstance(family, ExponentialFamily):
        raise DataError(f"ISNI does not apply to the {regression.family} family.")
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
    firth = plain.firth
    notices = plain.aliasing(estimates.coefficients) + plain.notices
    beta = np.nan_to_num(estimates.coefficients)
    # The engine scaled the inverse information by Pearson's dispersion on rows, not frequencies.
    inverse = estimates.covariance / (
        estimates.pearson[:, None, None] if family.free_dispersion else 1
    )
    indices, variances = [], []
    for draws in sample.batches():
        problem, block = sample.problem(draws), slice(draws.start, draws.stop)
        absent = np.isnan(problem.y[0])
        s = missing_matrix.build(sample.lookup(draws), len(draws), len(sample.rows))
        _require_complete(s, missing, sample)
        eta = combine(beta[block], problem.x) + (0 if problem.offset is None else problem.offset)
        mean = family.mean(eta)
        if family.k < 0 and not (mean > 0).all():
            raise ModelError(
                f"The {family.name} model predicts no valid mean for some rows with a missing "
                "outcome, so ISNI is undefined."
            )
        fitted, usual = _dispersions(
            problem.take(~absent),
            mean[:, ~absent],
            estimates.deviance[block],
            int(np.isfinite(estimates.coefficients[0]).sum()),
        )
        pull = apply(
            problem.x,
            problem.weights
            * _chance_observed(s, absent, problem.weights)
            * absent
            * family.variance(mean),
        )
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
        isni=np.concatenate(indices).mean(axis=0) + 0 * pooled.estimate,
        sd_outcome=_sd_outcome(problem.take(~absent), family),
        formula=str(formula),
        family=family.name,
        missing_model=str(missing),
        n=len(sample.rows),
        n_missing=int(absent.sum()),
        m=source.m,
        firth=firth,
        sample=sample,
        missing_matrix=missing_matrix,
        threshold=threshold,
        notices=distinct(regression.notices, sample.notices, notices, _dropped(sample)),
        **source.table.origin,
    )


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
    family, total = seen.family, seen.weights.sum(axis=-1)
    if not family.free_dispersion:
        return np.ones(len(mean)), np.ones(len(mean))
    if (total <= rank).any():
        raise DataError(
            "ISNI reads weights as frequencies, and these add up to fewer rows than there are "
            "terms."
        )
    pearson = (seen.weights * (seen.y - mean) ** 2 / family.variance(mean)).sum(axis=-1) / (
        total - rank
    )
    if family is QUASIPOISSON:
        return pearson, pearson
    fitted = deviance / total
    if family is GAMMA:  # Solve log ν - digamma(ν) = deviance / 2N by Newton's method in 1/ν.
        goal = fitted / 2
        for _ in range(30):
            shape = 1 / fitted
            fitted = fitted - (np.log(shape) - digamma(shape) - goal) / (
                shape**2 * polygamma(1, shape) - shape
            )
    return fitted, fitted if family is GAUSSIAN else pearson


def _sd_outcome(seen: Problem, family: ExponentialFamily) -> float:
    if family.discrete:
        return 1.0
    y, weights = seen.y[0], seen.weights[0]
    return float(np.sqrt(weights @ (y - np.average(y, weights=weights)) ** 2 / (weights.sum() - 1)))


def _dropped(sample: Sample) -> list[Notice]:
    table, formula = sample.table, sample.regression.formula
    incomplete = tuple(c.name for c in table.columns(formula.predictors) if c.missing_rows.size)
    if isinstance(sample.source, Imputations) or not incomplete:
        return []
    lost = ~table.complete_rows(incomplete)
    fact = (
        f"{counted(int(lost.sum()), 'row')} with missing predictors ({listed(incomplete)}) were "
        "left out, with "
        f"{(lost & ~table.complete_rows(formula.outcomes)).sum():,} of the missing outcomes. That "
        "understates the index."
    )
    return [Notice("isni_understated", fact, "Impute first and pass the imputations.", incomplete)]
