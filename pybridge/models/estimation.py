"""Running the engine over every data set of a sample, so that all are fitted alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pybridge.errors import ModelError, Notice, counted, listed
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Estimates, Lead, Problem, estimate


class Estimation(NamedTuple):
    estimates: Estimates
    firth: bool
    notices: list[Notice]


def estimate_all(sample: Sample, *, robust: str | None = None, firth: bool = False) -> Estimation:
    """A term aliased in one data set is dropped from all; separation in one brings Firth to all."""
    names = np.array(sample.design.names, object)
    if not len(names):
        raise ModelError("The model has no terms to estimate.")
    estimates = maximum_likelihood(sample, robust=robust, firth=firth, until_separated=True)
    aliased = np.isnan(estimates.coefficients)
    dropped: Any = aliased.any(axis=0)
    if estimates.residual_df.min() < 1:
        unit = "events" if sample.regression.family == "cox" else "usable rows"
        raise ModelError(
            f"There are too few {unit} for the {counted(len(names), 'term')} of "
            f"{sample.regression.formula}. Fit fewer terms."
        )
    separating: Any = estimates.separating.any(axis=0)
    penalised = firth or bool(separating.any())
    if penalised != firth or (aliased != dropped).any():
        estimates = maximum_likelihood(sample, robust=robust, firth=penalised, without=dropped)
        if (later := np.isnan(estimates.coefficients).any(axis=0) & ~dropped).any():
            dropped = dropped | later
            estimates = maximum_likelihood(sample, robust=robust, firth=penalised, without=dropped)
    notices = not_estimable(sample, dropped)
    if separating.any():
        fact = (
            f"Separation: {listed(names[separating])} predicts the outcome perfectly in some rows, "
            "so no finite maximum-likelihood estimate exists. The model was fitted with Firth's "
            "penalty."
        )
        notices.append(
            Notice(fact, "Its Wald interval is only a rough guide.", _columns(sample, separating))
        )
    return Estimation(estimates, penalised, notices)


def not_estimable(sample: Sample, terms: Array) -> list[Notice]:
    if not terms.any():
        return []
    fact = (
        "Not estimable, being constant or determined by earlier terms in the rows used: "
        f"{listed(np.array(sample.design.names)[terms])}."
    )
    return [Notice(fact, "", _columns(sample, terms))]


def maximum_likelihood(
    sample: Sample,
    *,
    robust: str | None = None,
    firth: bool = False,
    without: Array | None = None,
    until_separated: bool = False,
) -> Estimates:
    """Each batch starts from the last, since imputations differ little."""
    parts, lead = list[Estimates](), Lead()
    for problem in sample.problems():
        problem = observed(problem)
        if without is not None:
            problem = replace(problem, x=problem.x * ~without[:, None])
        parts.append(estimate(problem, firth=firth, robust=robust, lead=lead))
        if until_separated and parts[-1].separating.any():
            break
    return Estimates.join(parts)


def observed(problem: Problem) -> Problem:
    missing = np.isnan(problem.y[0])
    return problem.take(~missing) if missing.any() else problem


def _columns(sample: Sample, terms: Array) -> tuple[str, ...]:
    spans = zip(sample.regression.formula.terms, sample.design.spans.values(), strict=True)
    names = (
        name for term, span in spans if terms[span].any() for part in term for name in part.columns
    )
    return tuple(dict.fromkeys(names))
