"""Negative binomial, ordinal and multinomial regression, fitted by statsmodels."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pybridge.data.declarations import spell
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.models.estimation import not_estimable
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Basis, Problem, orthonormal

_DESCRIPTIONS = {
    "negative_binomial": ("Negative binomial regression", "rate ratio"),
    "ordinal": ("Proportional-odds regression", "odds ratio"),
    "multinomial": ("Multinomial logistic regression", "relative risk ratio"),
}
_MAX_OUTCOME_LEVELS = 30


def fit_delegated(sample: Sample) -> Fit:
    """statsmodels sees orthonormal terms, so its optimisers do not depend on units."""
    regression, names = sample.regression, sample.design.names
    family, outcome = regression.family, regression.formula.response[0]
    if (
        regression.weights
        or not regression.formula.intercept
        or (regression.formula.offsets and family != "negative_binomial")
    ):
        raise DataError(
            f"The {family} family needs an intercept, and takes no "
            f"weights{'' if family == 'negative_binomial' else ' or offset'}."
        )
    problems = (sample.problem(range(i, i + 1)) for i in range(sample.source.m))
    values = np.unique(sample.problem(range(1)).y)
    levels = [outcome.levels[int(v)] if outcome.levels else spell(float(v)) for v in values]
    if family != "negative_binomial" and not 2 <= len(levels) <= _MAX_OUTCOME_LEVELS:
        raise DataError(
            f"The {family} family takes 2 to {_MAX_OUTCOME_LEVELS} levels; '{outcome.label}' has "
            f"{len(levels):,}."
        )
    if (
        family == "ordinal"
        and outcome.levels
        and len(levels) > 2
        and sample.table[outcome.columns[0]].kind == "nominal"
    ):
        raise DataError(
            f"Give the order of the levels of '{outcome.label}': --types "
            f'"{outcome.label}=low,middle,high" (types= in pb.read).'
        )
    estimates, covariances, rows = map(
        np.array, zip(*(_fit_one(p, family, values) for p in problems), strict=True)
    )
    spans: Any = sample.design.spans
    if family == "multinomial":
        terms = [f"{level}: {name}" for level in levels[1:] for name in names]
        spans = {
            label: [j + k * len(names) for k in range(len(levels) - 1) for j in span]
            for label, span in spans.items()
        }
    elif family == "ordinal":
        terms = [*names[1:], *(f"{a}|{b}" for a, b in itertools.pairwise(levels))]
        spans = {label: range(span.start - 1, span.stop - 1) for label, span in spans.items()}
    else:
        terms = [*names, "log(alpha)"]
    notices, lost = not_estimable(sample, estimates, terms), np.isnan(estimates[0])
    notices += [Notice(f"Each level of '{outcome.label}' is compared with '{levels[0]}'.")] * (
        family == "multinomial"
    )
    pooled = isinstance(sample.source, Imputations)
    return Fit(
        title=_DESCRIPTIONS[family][0],
        ratio=_DESCRIPTIONS[family][1],
        terms=tuple(terms),
        estimates=estimates,
        covariances=covariances,
        complete_df=float(max(1, rows.min() - (~lost).sum())) if pooled else np.inf,
        n=round(rows.mean()),
        pooled=pooled,
        formula=str(regression.formula),
        family=family,
        groups=spans,
        sample=sample,
        notices=distinct(sample.notices, notices),
        **sample.table.origin,
    )


def _fit_one(problem: Problem, family: str, values: Array) -> tuple[Array, Array, int]:
    basis = orthonormal(problem.x)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # Convergence is judged below.
        try:
            result, estimate, jacobian, kept = _FITTERS[family](problem, basis, values)
            covariance = np.asarray(result.cov_params())
            # Terms are orthonormal, so a huge variance means a coefficient that is running away.
            sound = (
                result.mle_retvals["converged"]
                and 0 < np.diagonal(covariance).min() <= np.diagonal(covariance).max() < 1e3
            )
        except (np.linalg.LinAlgError, ValueError):
            sound = False
    if not sound:
        raise ModelError(
            f"The {family} model did not converge. "
            + (
                "If the counts are not overdispersed, use poisson; also look for a level with no "
                "events."
                if family == "negative_binomial"
                else (
                    "A level of the outcome may never occur at some level of a predictor "
                    "(separation); merge levels."
                )
            )
        )
    full, square = np.full(len(kept), np.nan), np.full((len(kept), len(kept)), np.nan)
    full[kept], square[np.ix_(kept, kept)] = estimate, jacobian @ covariance @ jacobian.T
    return full, square, problem.x.shape[-1]


def _kept(problem: Problem, basis: Basis) -> Array:
    return np.isin(np.arange(problem.x.shape[1]), basis.kept)


def _negative_binomial(
    problem: Problem, basis: Basis, values: Array
) -> tuple[Any, Array, Array, Array]:
    from statsmodels.discrete.discrete_model import NegativeBinomial

    offset = None if problem.offset is None else problem.offset[0]
    model = NegativeBinomial(problem.y[0], basis.z[0].T, offset=offset)
    result = model.fit(model.fit(disp=False, maxiter=500).params, method="newton", disp=False)
    theta, alpha = result.params[:-1], result.params[-1]
    if not alpha > 1e-6:
        raise ValueError
    estimate = np.append(basis.to_coefficients @ theta, np.log(alpha))
    return (
        result,
        estimate,
        block_diag(basis.to_coefficients, 1 / alpha),
        np.append(_kept(problem, basis), True),
    )


def _multinomial(problem: Problem, basis: Basis, values: Array) -> tuple[Any, Array, Array, Array]:
    from statsmodels.discrete.discrete_model import MNLogit

    result = MNLogit(np.searchsorted(values, problem.y[0]), basis.z[0].T).fit(disp=False)
    jacobian = np.kron(np.eye(len(values) - 1), basis.to_coefficients)
    return (
        result,
        jacobian @ result.params.ravel("F"),
        jacobian,
        np.tile(_kept(problem, basis), len(values) - 1),
    )


def _ordinal(problem: Problem, basis: Basis, values: Array) -> tuple[Any, Array, Array, Array]:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    model = OrderedModel(np.searchsorted(values, problem.y[0]), basis.z[0, 1:].T, distr="logit")
    result = model.fit(model.fit(method="bfgs", disp=False).params, method="newton", disp=False)
    # Its thresholds are a first one and log increments, and refer to centred terms.
    slopes, to_beta = len(basis.kept) - 1, basis.to_coefficients[:, 1:]
    theta, cuts = result.params[:slopes], result.params[slopes:]
    growth = np.append(1.0, np.exp(cuts[1:]))
    thresholds = np.append(cuts[0], growth[1:]).cumsum() - to_beta[0] @ theta
    jacobian = block_diag(to_beta[1:], np.tril(np.tile(growth, (len(cuts), 1))))
    jacobian[slopes:, :slopes] = -to_beta[0]
    kept = np.append(_kept(problem, basis)[1:], np.ones(len(cuts), bool))
    return result, np.append(to_beta[1:] @ theta, thresholds), jacobian, kept


_FITTERS = {
    "negative_binomial": _negative_binomial,
    "multinomial": _multinomial,
    "ordinal": _ordinal,
}
