"""Negative binomial, ordinal and multinomial regression."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from pybridge.data.declarations import spell
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.models.estimation import not_estimable
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.extended import estimate_extended
from pybridge.numerics.linalg import Array

_DESCRIPTIONS = {
    "negative_binomial": ("Negative binomial regression", "rate ratio"),
    "ordinal": ("Proportional-odds regression", "odds ratio"),
    "multinomial": ("Multinomial logistic regression", "relative risk ratio"),
}
_MAX_OUTCOME_LEVELS = 30


def fit_extended(sample: Sample, robust: str | None) -> Fit:
    regression, family = sample.regression, sample.regression.family
    formula, counts = regression.formula, family == "negative_binomial"
    if not formula.intercept or (formula.offsets and not counts):
        offset = "" if counts else ", and takes no offset"
        raise DataError(f"The {family} family needs an intercept{offset}.")
    values = np.unique(sample.problem(range(1)).y)
    levels = [] if counts else _levels(sample, values)
    fits, rows, people = [], [], []
    for draw in range(sample.source.m):
        problem = sample.problem(range(draw, draw + 1))
        if levels and not np.array_equal(np.unique(problem.y), values):
            raise ModelError(
                f"A level of '{formula.outcome_label}' is among the rows used in only some "
                "imputations. The coefficients would not mean the same in each. Merge levels."
            )
        fits.append(estimate_extended(problem, family, robust=bool(robust)))
        rows.append(problem.x.shape[-1])
        people.append(problem.weights.sum() if regression.weight_kind == "frequency" else rows[-1])
    estimates, covariances = map(np.array, zip(*fits, strict=True))
    terms, spans = _terms(sample, levels)
    notices = not_estimable(sample, estimates, terms)
    if family == "multinomial":
        outcome = formula.response[0].label
        notices.append(Notice("reference_outcome", f"Each level of '{outcome}' is compared with '{levels[0]}'."))
    pooled = isinstance(sample.source, Imputations)
    residual_df = max(1, people[0] - np.count_nonzero(~np.isnan(estimates[0])))
    return Fit(
        title=_DESCRIPTIONS[family][0],
        ratio=_DESCRIPTIONS[family][1],
        terms=tuple(terms),
        estimates=estimates,
        covariances=covariances,
        complete_df=float(residual_df) if pooled else np.inf,
        n=round(np.mean(rows)),
        pooled=pooled,
        formula=str(formula),
        family=family,
        robust=robust,
        groups=spans,
        sample=sample,
        notices=distinct(sample.notices, notices),
        **sample.table.origin,
    )


def _levels(sample: Sample, values: Array) -> list[str]:
    """The outcome's values in words, if the family can take them."""
    family, outcome = sample.regression.family, sample.regression.formula.response[0]
    if not 2 <= len(values) <= _MAX_OUTCOME_LEVELS:
        raise DataError(
            f"The {family} family takes 2 to {_MAX_OUTCOME_LEVELS} levels; '{outcome.label}' has "
            f"{len(values):,}."
        )
    if (
        family == "ordinal"
        and outcome.levels
        and len(values) > 2
        and sample.table[outcome.columns[0]].kind == "nominal"
    ):
        raise DataError(
            f"Give the order of the levels of '{outcome.label}': --types "
            f'"{outcome.label}=low,middle,high" (types= in pb.read).'
        )
    return [outcome.levels[int(v)] if outcome.levels else spell(float(v)) for v in values]


def _terms(sample: Sample, levels: list[str]) -> tuple[list[str], Any]:
    """The names of the estimates, and the positions of each term of the formula among them."""
    names, spans = sample.matrix.names, sample.matrix.spans
    if sample.regression.family == "multinomial":
        starts = range(0, (len(levels) - 1) * len(names), len(names))
        return (
            [f"{level}: {name}" for level in levels[1:] for name in names],
            {label: [k + j for k in starts for j in span] for label, span in spans.items()},
        )
    if sample.regression.family == "ordinal":
        return (
            [*names[1:], *(f"{a}|{b}" for a, b in itertools.pairwise(levels))],
            {label: range(span.start - 1, span.stop - 1) for label, span in spans.items()},
        )
    return [*names, "log(alpha)"], spans
