"""pb.fit: a regression on the complete cases, or on every imputation and pooled."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from pybridge.data.table import Source
from pybridge.design.panel import Panel
from pybridge.errors import ModelError, distinct
from pybridge.families.likelihood import LikelihoodFamily
from pybridge.formula.events import event_under
from pybridge.formula.formula import parse_formula
from pybridge.imputation.imputations import Imputations
from pybridge.models.congeniality import uncongenial
from pybridge.models.estimators.estimator import Estimator
from pybridge.models.estimators.glm import Glm
from pybridge.models.estimators.likelihood import OwnLikelihood
from pybridge.models.estimators.repeated import Gee, LinearMixed, LogisticMixed
from pybridge.models.fit import Fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Repeated
from pybridge.models.sample import Sample, left_out
from pybridge.numerics.families import BINOMIAL
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded


@recorded
def fit(
    formula: str,
    data: pd.DataFrame | Imputations,
    *,
    family: str | None = None,
    model: Repeated | None = None,
    weights: str | None = None,
    offset: str | None = None,
    event: object = None,
    robust: bool | str | None = None,
    firth: bool = False,
) -> Fit:
    """R's glm or coxph on a DataFrame's complete cases; mice's with() and pool() on imputations.

    family: gaussian, binomial, poisson, quasipoisson, gamma, inverse_gaussian, negative_binomial,
        ordinal or multinomial. By default binomial for a two-valued outcome, otherwise gaussian.
        Surv(time, event) on the left gives a Cox model with Efron's ties.
    model: for repeated measures, a pb.GEE, pb.Mixed or pb.MMRM. Only GEE takes weights.
    weights, offset: a column or an expression. Weights that can be counts of people are R's prior
        weights. Any others are sampling weights, and get sandwich errors.
    event: which value of a two-valued outcome is the event. By default the second or, for a
        survival outcome, the one that the imputations were made for.
    robust: sandwich errors, "HC0" (or True) or, for a GLM, "HC1" or "HC3". False keeps the model's
        own errors under any weights, as precision weights need.
    firth: use Firth's penalty. Under separation it is used anyway, with a notice.

    >>> data = pb.demo_cohort()
    >>> pb.fit("delirium ~ male", pb.impute(data, m=5, seed=1)).tidy().shape
    (2, 11)
    """
    if event is None and isinstance(data, Imputations) and data.plan.survival:
        event = event_under(data.plan.survival, parse_formula(formula, data.table), data.table)
    regression = Regression.of(
        formula, data, model=model, family=family, weights=weights, offset=offset, event=event
    )
    with one_blas_thread():
        return fit_regression(regression.source(data), regression.with_errors(robust, firth))


def estimator_for(sample: Sample) -> Estimator:
    model, family = sample.regression.model, sample.regression.family
    if isinstance(model, GEE):
        return Gee(sample, model)
    if model:
        return LogisticMixed(sample, model) if family is BINOMIAL else LinearMixed(sample, model)
    return OwnLikelihood(sample, family) if isinstance(family, LikelihoodFamily) else Glm(sample)


def fit_with(estimator: Estimator) -> Fit:
    found = estimator.run()
    aliasing = estimator.aliasing(found.coefficients)
    estimator.finish()
    sample = estimator.sample
    return Fit(
        title=estimator.title,
        parameters=tuple(estimator.parameters),
        estimates=found.coefficients,
        covariances=found.covariances,
        complete_df=estimator.complete_df,
        covariance_errors=estimator.covariance_errors,
        n=found.rows,
        pooled=sample.pooled,
        ratio=sample.regression.family.ratio,
        firth=estimator.firth,
        robust=estimator.robust,
        figures=estimator.figures,
        components=estimator.components,
        sample=sample,
        notices=distinct(sample.regression.notices, sample.notices, aliasing, estimator.notices),
        **sample.table.origin,
    )


def fit_sample(sample: Sample) -> Fit:
    return fit_with(estimator_for(sample))


def fit_regression(source: Source, regression: Regression) -> Fit:
    """The fit, with every notice about its data."""
    if isinstance(source, Imputations) and source.m < 2:
        raise ModelError(
            "Pooling needs at least two imputations; one would hide their uncertainty."
        )
    sample = Sample.of(source, regression)
    table = source.table
    sample.design.require_independent(sample.rows)
    fit = fit_sample(sample)
    notices = [*table.notices(regression.columns), *fit.notices]
    notices += left_out(sample, regression.columns)
    notices += table.taken_as_categories(regression.formula.predictors)
    if not regression.model:
        notices += sample.design.clustering_notices()
    if isinstance(source, Imputations):
        notices += uncongenial(sample, source)
    return replace(fit, notices=distinct(notices))


def fit_visits(panel: Panel, regression: Regression) -> Fit:
    """For a model of dropout, in which a missed visit is not left out but accounted for."""
    sample = Sample.of(panel.table, regression)
    fit = fit_sample(sample)
    lacking = left_out(sample, regression.formula.predictors)
    repairs = panel.table.notices(regression.columns)
    return replace(fit, notices=distinct(repairs, panel.notices, fit.notices, lacking))
