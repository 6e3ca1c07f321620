"""Running the engine over every data set of a sample, so that all are fitted alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pybridge.errors import ModelError, Notice
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Estimates, Problem, WarmStart, estimate
from pybridge.text import counted, listed


class Estimation(NamedTuple):
    estimates: Estimates
    firth: bool
    notices: list[Notice]


def estimate_all(sample: Sample, *, robust: str | None = None, firth: bool = False) -> Estimation:
    """Separation in one data set brings Firth's penalty to all."""
    names = np.array(sample.matrix.names, object)
    if not len(names):
        raise ModelError("The model has no terms to estimate.")
    estimates = maximum_likelihood(sample, robust=robust, firth=firth, until_separated=True)
    if estimates.residual_df.min() < 1:
        unit = "events" if sample.regression.family == "cox" else "usable rows"
        raise ModelError(
            f"There are too few {unit} for the {counted(len(names), 'term')} of "
            f"{sample.regression.formula}. Fit fewer terms."
        )
    separating: Any = estimates.separating.any(axis=0)
    penalised = firth or bool(separating.any())
    if separating.any():
        estimates = maximum_likelihood(sample, robust=robust, firth=True)
    notices = not_estimable(sample, estimates.coefficients)
    if separating.any():
        fact = (
            f"Separation: {listed(names[separating])} predicts the outcome perfectly in some rows, "
            "so no finite maximum-likelihood estimate exists. The model was fitted with Firth's "
            "penalty."
        )
        notices.append(
            Notice("separation", fact, "Its Wald interval is only a rough guide.", _columns(sample, separating))
        )
    return Estimation(estimates, penalised, notices)


def not_estimable(sample: Sample, estimates: Array, names: Sequence[str] = ()) -> list[Notice]:
    """Names the terms of `estimates` (m, terms) that are aliased, which must be the same in all."""
    aliased, terms = np.isnan(estimates), np.array(names or sample.matrix.names)
    if (uneven := (aliased != aliased[0]).any(axis=0)).any():
        count = aliased[:, uneven].any(axis=1).sum()
        raise ModelError(
            f"{listed(terms[uneven])} cannot be estimated in {count} "
            f"of the {len(aliased)} imputations, where too few rows have those levels. The "
            "coefficients would not mean the same in each. Merge levels, or fit fewer terms."
        )
    if not aliased.any():
        return []
    fact = (
        "Not estimable, being constant or determined by earlier terms in the rows used: "
        f"{listed(terms[aliased[0]])}."
    )
    return [Notice("not_estimable", fact, "", () if names else _columns(sample, aliased[0]))]


def estimable(fit: Fit, contrasts: Array) -> Array:
    """Whether each contrast weights the aliased terms as the rows that were fitted do."""
    aliased = np.isnan(fit.estimates[0])
    if not aliased.any():
        return np.ones(len(contrasts), bool)
    if fit.sample is None or len(fit.terms) != len(fit.sample.matrix.names):
        return np.count_nonzero(contrasts[:, aliased], axis=1) == 0
    x = fit.sample.problem(range(1)).x[0]
    implied = contrasts[:, ~aliased] @ np.linalg.lstsq(x[~aliased].T, x[aliased].T)[0]
    slack = 1e-8 * np.abs(contrasts).max(axis=1, keepdims=True)
    return np.isclose(implied, contrasts[:, aliased], atol=slack).all(axis=1)


def maximum_likelihood(
    sample: Sample,
    *,
    robust: str | None = None,
    firth: bool = False,
    within: Array | None = None,
    until_separated: bool = False,
) -> Estimates:
    """Each batch starts from the last, since imputations differ little.

    With `within`, the terms are those combinations (its rows) of the design's.
    """
    parts, lead = list[Estimates](), WarmStart()
    for problem in sample.problems():
        problem = observed(problem)
        if within is not None:
            problem = replace(problem, x=within @ problem.x)
        parts.append(estimate(problem, firth=firth, robust=robust, lead=lead))
        if until_separated and parts[-1].separating.any():
            break
    return Estimates.join(parts)


def observed(problem: Problem) -> Problem:
    missing = np.isnan(problem.y[0])
    return problem.take(~missing) if missing.any() else problem


def _columns(sample: Sample, terms: Array) -> tuple[str, ...]:
    spans = zip(sample.regression.formula.terms, sample.matrix.spans.values(), strict=True)
    names = (
        name for term, span in spans if terms[span].any() for part in term for name in part.columns
    )
    return tuple(dict.fromkeys(names))
