"""Screening and selecting candidates: on complete cases, and again on imputations."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.expression import Expression
from pybridge.data.table import Source
from pybridge.errors import ModelError
from pybridge.imputation.imputations import Imputations
from pybridge.models.fitting import fit_sample
from pybridge.models.likelihood_ratio import likelihood_ratio
from pybridge.models.regression import Regression
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.families import FAMILIES
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Estimates, Lead, estimate
from pybridge.numerics.rubin import FTest
from pybridge.parallel import ALONE, Workers
from pybridge.results import Result
from pybridge.study.association import Associations
from pybridge.study.thresholds import Thresholds
from pybridge.weighting.weighted_fit import fit_weighted
from pybridge.weighting.weights import Weights

UNTESTABLE = FTest(0.0, 0, 0.0)
_Adding = Callable[[Sequence[str], Sequence[str]], dict[str, FTest]]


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
        return fit_sample(sample) if sample.design.names else _empty_cox(sample)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Stage(Result):
    title: str
    screened: tuple[str, ...]
    """The candidates past both screens, strongest first."""
    selected: tuple[str, ...]
    fit: Fit
    candidates: pd.DataFrame
    """Each candidate's p-value alone, and what became of it."""
    path: pd.DataFrame
    """The entries and removals, in order."""
    stepwise: bool

    @property
    def n(self) -> int:
        return self.fit.n or 0

    def heading(self) -> str:
        return (
            f"{self.title}: {', '.join(self.selected) or 'no candidate selected'} ({self.n:,} rows)"
        )

    def tidy(self) -> pd.DataFrame:
        return self.fit.tidy()

    def shown(self) -> pd.DataFrame:
        return self.fit.shown()

    def summary(self) -> dict[str, Any]:
        return {"analysis": self.title, "n": self.n, "m": self.fit.m, "firth": self.fit.firth}

    def details(self) -> dict[str, Any]:
        lists = {"selected": self.selected, "screened": self.screened, "coefficients": self.tidy()}
        return lists | {"candidates": self.candidates, "path": self.path}


def select(
    source: Source, question: Question, *, weights: Weights | None = None, workers: Workers = ALONE
) -> Stage:
    """Forward by likelihood ratios on a data set; by Wald tests on imputations, or with weights."""
    pooled = isinstance(source, Imputations)
    tests = (
        _Wald(source, question, weights)
        if pooled or weights
        else _LikelihoodRatio(source, question)
    )

    def adding(model: Sequence[str], names: Sequence[str]) -> dict[str, FTest]:
        found = workers.local(source.table.rows).map(partial(tests.adding, tuple(model)), names)
        return dict(zip(names, found, strict=True))

    alone = adding((), question.candidates)
    screened, fates = _screen(source, question, alone)
    path: list[tuple[str, str, FTest]] = []
    if isinstance(tests, _Wald):
        # With too few rows for the full model, there is nowhere to start eliminating from.
        stepwise = question.stepwise or not tests.supports(screened)
        selected = _eliminate(tests, adding, question, screened, stepwise, path)
    else:
        selected, stepwise = list(question.keep), False
        while _enter(adding, question, screened, selected, path):
            pass
    fates |= {name: "kept by request" if name in question.keep else "selected" for name in selected}
    fit = tests.fit(selected) if isinstance(tests, _Wald) else question.fit(source, selected)
    ranked = sorted(alone, key=lambda name: (alone[name].log_p, name))
    return Stage(
        title="Multiple imputation"
        if pooled
        else "Weighted cases"
        if weights
        else "Complete cases",
        screened=tuple(screened),
        selected=tuple(selected),
        fit=fit,
        candidates=pd.DataFrame(
            [
                (
                    n,
                    alone[n].k,
                    alone[n].p_value if alone[n].k else np.nan,
                    fates.get(n, "not selected"),
                )
                for n in ranked
            ],
            columns=["candidate", "df", "p_value", "fate"],
        ),
        path=pd.DataFrame(
            [(action, name, t.k, t.p_value) for action, name, t in path],
            columns=["action", "candidate", "df", "p_value"],
        ),
        stepwise=stepwise,
        notices=fit.notices,
        **fit.origin,
    )


def _screen(
    source: Source, question: Question, alone: Mapping[str, FTest]
) -> tuple[list[str], dict[str, str]]:
    limits, association = question.thresholds, Associations(source)
    ranked = sorted(alone, key=lambda name: (alone[name].log_p, name))
    kept, fates = list(question.keep), {}
    for name in (name for name in ranked if name not in question.keep):
        if not alone[name].k:
            fates[name] = "cannot be tested on these rows"
        elif alone[name].p_value > limits.screen:
            fates[name] = "weak alone"
        else:
            strength, rival = max(
                ((association(name, other), other) for other in kept), default=(0, "")
            )
            if strength > limits.collinearity:
                fates[name] = f"collinear with {rival} ({strength:.2f})"
            else:
                kept.append(name)
    return [name for name in ranked if name in kept], fates


def _enter(
    adding: _Adding,
    question: Question,
    pool: Sequence[str],
    model: list[str],
    path: list[tuple[str, str, FTest]],
) -> bool:
    tests = adding(model, [name for name in pool if name not in model])
    best = min(tests, key=lambda name: tests[name].log_p, default=None)
    if best is None or not tests[best].k or tests[best].p_value > question.thresholds.selection:
        return False
    model.append(best)
    path.append(("entered", best, tests[best]))
    return True


def _eliminate(
    tests: _Wald,
    adding: _Adding,
    question: Question,
    pool: list[str],
    stepwise: bool,
    path: list[tuple[str, str, FTest]],
) -> list[str]:
    """Backwards from the whole pool, or stepwise from the kept variables."""
    model, visited = list(question.keep if stepwise else pool), set()
    while (key := frozenset(model)) not in visited:
        visited.add(key)
        staying = {name: tests.removing(model, name) for name in model if name not in question.keep}
        worst = max(staying, key=lambda name: staying[name].log_p, default=None)
        if worst is not None and staying[worst].p_value > question.thresholds.selection:
            model.remove(worst)
            path.append(("removed", worst, staying[worst]))
        elif stepwise:
            _enter(adding, question, pool, model, path)
    return model


class _LikelihoodRatio:
    """Both models of a test are fitted to the rows that are complete for the larger."""

    def __init__(self, source: Source, question: Question) -> None:
        self.source, self.question = source, question
        self._fitted: dict[tuple[tuple[str, ...], int], Estimates] = {}
        self._starts: dict[tuple[str, ...], Array] = {}

    def adding(self, model: Sequence[str], name: str) -> FTest:
        try:
            sample = Sample.of(self.source, self.question.regression([*model, name]))
            problem = sample.problem(range(1))
            if problem.y.min() == problem.y.max() and problem.time is None:
                return UNTESTABLE
            key, own = (
                (tuple(model), hash(sample.rows.tobytes())),
                [*sample.design.spans.values()][-1],
            )
            if key not in self._fitted:
                lead = Lead(coefficients=self._starts.get(tuple(model)))
                self._fitted[key] = estimate(
                    replace(problem, x=problem.x[:, : own.start]), lead=lead
                )
            smaller = self._fitted[key]
            start = np.append(smaller.coefficients[0], np.zeros(len(own)))
            lead = Lead(coefficients=None if smaller.separating.any() else start)
            larger = self._fitted[(*model, name), key[1]] = estimate(problem, lead=lead)
        except ModelError:
            return UNTESTABLE
        if lead.coefficients is not None:
            self._starts[*model, name] = lead.coefficients
        return likelihood_ratio(FAMILIES[sample.regression.family], smaller, larger)


class _Wald:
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
        terms = sum(column.width for column in self.source.table.columns(model))
        answered = self.source.table.complete_rows(self.question.base.formula.outcomes).sum()
        return bool(terms < answered / 3)

    def removing(self, model: Sequence[str], name: str) -> FTest:
        try:
            fit = self.fit(model)
            test = fit.wald(fit.positions([name]))
        except ModelError:
            return UNTESTABLE
        return UNTESTABLE if math.isnan(test.statistic) else test

    def adding(self, model: Sequence[str], name: str) -> FTest:
        return self.removing([*model, name], name)


def _empty_cox(sample: Sample) -> Fit:
    """With no intercept, a Cox model of no candidates has nothing to estimate."""
    m = sample.source.m
    return Fit(
        title="Cox regression",
        terms=(),
        estimates=np.empty((m, 0)),
        covariances=np.empty((m, 0, 0)),
        complete_df=np.inf,
        n=len(sample.rows),
        formula=str(sample.regression.formula),
        family="cox",
        sample=sample,
    )
