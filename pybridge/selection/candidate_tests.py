"""The question that selection asks, and the tests of whether a candidate belongs in a model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pybridge.data.table import Source, Table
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
_OUTCOMES_PER_TERM = 3  # for a model to be fitted at all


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

    @property
    def optional(self) -> list[str]:
        """The candidates that selection may leave out."""
        return [name for name in self.candidates if name not in self.keep]

    def regression(self, names: Sequence[str]) -> Regression:
        formula = self.base.formula.with_terms((self.variables[name],) for name in names)
        return replace(self.base, formula=formula)

    def outcomes_per_term(self, table: Table, names: Sequence[str]) -> float:
        """Counting events, or non-events if they are fewer; for other outcomes, observed rows."""
        y = self.base.response(table.observed)[0]
        outcomes = np.sum(~np.isnan(y))
        if self.base.event is not None:
            events = np.sum(y == 1)
            outcomes = events if self.base.family is COX else min(events, outcomes - events)
        terms = sum(column.width for column in table.columns(names))
        return outcomes / terms if terms else math.inf

    def fit(self, source: Source, names: Sequence[str]) -> Fit:
        sample = Sample.of(source, self.regression(names))
        return fit_sample(sample) if sample.matrix.names else _empty_cox(sample)


def tests_for(
    source: Source, question: Question, weights: Weights | None
) -> LikelihoodRatioTests | WaldTests:
    if isinstance(source, Imputations) or weights:
        return WaldTests(source, question, weights)
    return LikelihoodRatioTests(source, question)


@dataclass
class LikelihoodRatioTests:
    """Both models of a test are fitted to the rows that are complete for the larger."""

    source: Source
    question: Question
    _fitted: dict[tuple[tuple[str, ...], int], Solution] = field(default_factory=dict)
    """By model and rows."""
    _starts: dict[tuple[str, ...], Array] = field(default_factory=dict)

    def fit(self, model: Sequence[str]) -> Fit:
        return self.question.fit(self.source, model)

    def adding(self, model: Sequence[str], name: str) -> FTest:
        try:
            return self._test(tuple(model), (*model, name))
        except ModelError:
            return UNTESTABLE

    def _test(self, model: tuple[str, ...], extended: tuple[str, ...]) -> FTest:
        sample = Sample.of(self.source, self.question.regression(extended))
        problem = sample.problem(range(1))
        if problem.y.min() == problem.y.max() and problem.time is None:
            return UNTESTABLE
        rows = hash(sample.rows.tobytes())
        *_, added = sample.matrix.spans.values()
        if (model, rows) not in self._fitted:
            warm = WarmStart(coefficients=self._starts.get(model))
            without = replace(problem, x=problem.x[:, : added.start])
            self._fitted[model, rows] = estimate(without, warm=warm)
        smaller = self._fitted[model, rows]
        start = np.append(smaller.coefficients[0], np.zeros(len(added)))
        warm = WarmStart(coefficients=None if smaller.separating.any() else start)
        larger = self._fitted[extended, rows] = estimate(problem, warm=warm)
        if warm.coefficients is not None:
            self._starts[extended] = warm.coefficients
        return likelihood_ratio(sample.regression.family, smaller, larger)


@dataclass
class WaldTests:
    """Pooled (D1) on imputations; with sandwich errors under weights."""

    source: Source
    question: Question
    weights: Weights | None
    _fits: dict[tuple[str, ...], Fit] = field(default_factory=dict)

    def fit(self, model: Sequence[str]) -> Fit:
        if (key := tuple(model)) not in self._fits:
            self._fits[key] = (
                fit_weighted(self.weights, self.question.regression(model))
                if self.weights
                else self.question.fit(self.source, model)
            )
        return self._fits[key]

    def supports(self, model: Sequence[str]) -> bool:
        """Whether there are outcomes enough for the model, and it can be fitted."""
        if self.question.outcomes_per_term(self.source.table, model) <= _OUTCOMES_PER_TERM:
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
