"""The question that selection asks, and the tests of whether a candidate belongs in a model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.table import Source
from pybridge.errors import ModelError
from pybridge.formula.expression import Expression
from pybridge.imputation.imputations import Imputations
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.models.likelihood_ratio import likelihood_ratio
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.numerics.families import COX
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Solution, WarmStart, estimate
from pybridge.numerics.rubin import FTest
from pybridge.selection.thresholds import Thresholds
from pybridge.weighting.weighted_fit import fit_weighted
from pybridge.weighting.weights import Weights

UNTESTABLE = FTest(0.0, 0, 0.0)


@dataclass(frozen=True)
class Question:
    """Which of these candidates predict this outcome?"""

    base: Regression
    """The outcome and family, with no terms."""
    variables: Mapping[str, Expression]
    candidates: tuple[str, ...]
    keep: tuple[str, ...]
    thresholds: Thresholds
    stepwise: bool = False

    def regression(self, names: Sequence[str]) -> Regression:
        return replace(
            self.base, formula=self.base.formula.with_terms((self.variables[n],) for n in names)
        )

    def fit(self, source: Source, names: Sequence[str]) -> Fit:
        sample = Sample.of(source, self.regression(names))
        return fit_sample(sample) if sample.matrix.names else _empty_cox(sample)


def tests_for(
    source: Source, question: Question, weights: Weights | None
) -> LikelihoodRatioTests | WaldTests:
    if isinstance(source, Imputations) or weights:
        return WaldTests(source, question, weights)
    return LikelihoodRatioTests(source, question)


class LikelihoodRatioTests:
    """Both models of a test are fitted to the rows that are complete for the larger."""

    def __init__(self, source: Source, question: Question) -> None:
        self.source, self.question = source, question
        self._fitted: dict[tuple[tuple[str, ...], int], Solution] = {}
        self._starts: dict[tuple[str, ...], Array] = {}

    def fit(self, model: Sequence[str]) -> Fit:
        return self.question.fit(self.source, model)

    def adding(self, model: Sequence[str], name: str) -> FTest:
        try:
            sample = Sample.of(self.source, self.question.regression([*model, name]))
            problem = sample.problem(range(1))
            if problem.y.min() == problem.y.max() and problem.time is None:
                return UNTESTABLE
            key, own = (
                (tuple(model), hash(sample.rows.tobytes())),
                [*sample.matrix.spans.values()][-1],
            )
            if key not in self._fitted:
                warm = WarmStart(coefficients=self._starts.get(tuple(model)))
                self._fitted[key] = estimate(
                    replace(problem, x=problem.x[:, : own.start]), warm=warm
                )
            smaller = self._fitted[key]
            start = np.append(smaller.coefficients[0], np.zeros(len(own)))
            warm = WarmStart(coefficients=None if smaller.separating.any() else start)
            larger = self._fitted[(*model, name), key[1]] = estimate(problem, warm=warm)
        except ModelError:
            return UNTESTABLE
        if warm.coefficients is not None:
            self._starts[*model, name] = warm.coefficients
        return likelihood_ratio(sample.regression.family, smaller, larger)


class WaldTests:
    """Pooled (D1) on imputations; with sandwich errors under weights."""

    def __init__(self, source: Source, question: Question, weights: Weights | None) -> None:
        self.source, self.question, self.weights = source, question, weights
        self._fits: dict[tuple[str, ...], Fit] = {}

    def fit(self, model: Sequence[str]) -> Fit:
        if (key := tuple(model)) not in self._fits:
            self._fits[key] = (
                fit_weighted(self.weights, self.question.regression(model))
                if self.weights
                else self.question.fit(self.source, model)
            )
        return self._fits[key]

    def supports(self, model: Sequence[str]) -> bool:
        """Whether the model can be fitted, with three outcomes or rarer events to each term."""
        table, base = self.source.table, self.question.base
        y = base.response(table.observed)[0]
        counts = [np.sum(~np.isnan(y))]
        if base.event is not None:
            counts += [np.sum(y == 1)] if base.formula.pair else [np.sum(y == 1), np.sum(y == 0)]
        if 3 * sum(column.width for column in table.columns(model)) >= min(counts):
            return False
        try:
            self.fit(model)
        except ModelError:
            return False
        return True

    def removing(self, model: Sequence[str], name: str) -> FTest:
        """A model that cannot be fitted says nothing of any one term, so that is an error."""
        fit = self.fit(model)
        if not fit.has_estimates(name):
            return UNTESTABLE
        test = fit.wald(fit.positions([name]))
        return UNTESTABLE if math.isnan(test.statistic) else test

    def adding(self, model: Sequence[str], name: str) -> FTest:
        try:
            return self.removing([*model, name], name)
        except ModelError:
            return UNTESTABLE


def _empty_cox(sample: Sample) -> Fit:
    """With no intercept, a Cox model of no candidates has nothing to estimate."""
    m = sample.source.m
    return Fit(
        title=COX.title,
        parameters=(),
        estimates=np.empty((m, 0)),
        covariances=np.empty((m, 0, 0)),
        n=len(sample.rows),
        pooled=sample.pooled,
        sample=sample,
        **sample.table.origin,
    )
