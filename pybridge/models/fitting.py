"""pb.fit: a regression on the complete cases, or on every imputation and pooled."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pybridge.data.table import Source, Table
from pybridge.design.panel import Panel, repeats_notice
from pybridge.errors import DataError, ModelError, Notice, distinct, require_known
from pybridge.formula.events import event_among
from pybridge.formula.formula import parse_formula
from pybridge.imputation.imputations import Imputations
from pybridge.models.congeniality import uncongenial
from pybridge.models.estimation import estimate_all
from pybridge.models.extended import fit_extended
from pybridge.models.longitudinal import fit_repeated
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Repeated
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.models.visits import analysed_table
from pybridge.models.weights import prior_kind
from pybridge.numerics.families import EXTENDED, FAMILIES
from pybridge.numerics.regression import ROBUST, Estimates
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.text import listed

TITLES = {
    "gaussian": "Linear regression",
    "binomial": "Logistic regression",
    "poisson": "Poisson regression",
    "quasipoisson": "Quasi-Poisson regression",
    "gamma": "Gamma regression (inverse link)",
    "inverse_gaussian": "Inverse Gaussian regression (1/mu^2 link)",
    "cox": "Cox regression",
}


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
    """
    source = data if isinstance(data, Imputations) else analysed_table(formula, data, model)
    parsed = parse_formula(formula, source.table)
    if event is None and isinstance(source, Imputations) and source.plan.respected:
        event = event_among(source.plan.respected, parsed, source.table)
    regression = Regression.parse(
        parsed, source.table, family=family, weights=weights, offset=offset, event=event
    )
    kind = "HC0" if robust is True else robust or None
    if kind:
        require_known(kind, ROBUST, "robust covariance")
    if regression.weights and robust is not None:
        stated = "sampling" if robust else prior_kind(regression.family)
        regression = replace(regression, weight_kind=stated, kind_is_stated=True)
    if regression.family in ("cox", *EXTENDED) and kind not in (None, "HC0"):
        name = "A Cox model" if regression.family == "cox" else f"The {regression.family} family"
        raise DataError(f'{name} has one kind of robust errors: "HC0", or True.')
    if firth and regression.family not in ("binomial", "poisson", "cox"):
        raise DataError(f"firth does not apply to the {regression.family} family.")
    states_weights = regression.weights and kind == "HC0"
    if model is not None and (firth or (kind and not states_weights)):
        raise DataError("robust and firth do not go with model=; GEE has robust errors already.")
    if isinstance(model, GEE) and regression.kind_is_stated and not kind:
        raise DataError("GEE has robust errors only, so it takes weights as sampling weights.")
    with one_blas_thread():
        return fit_regression(source, regression, model, robust=kind, firth=firth)


def fit_regression(
    source: Source, regression: Regression, model: Repeated | None, **options: Any
) -> Fit:
    """The fit, with every notice about its data."""
    if isinstance(source, Imputations) and source.m < 2:
        raise ModelError(
            "Pooling needs at least two imputations; one would hide their uncertainty."
        )
    sample = Sample.of(source, regression)
    if model is None:
        source.table.require_independent(sample.rows)
    result = fit_sample(sample, model, **options)
    around = [
        *left_out(sample, regression.columns),
        *source.table.taken_as_categories(regression.formula.predictors),
        *(() if model else repeats_notice(source.table)),
        *(uncongenial(sample, source, model) if isinstance(source, Imputations) else ()),
    ]
    return replace(
        result, notices=distinct(source.table.notices(regression.columns), result.notices, around)
    )


def fit_visits(panel: Panel, regression: Regression, model: Repeated) -> Fit:
    """For a model of dropout, in which a missed visit is not left out but accounted for."""
    sample = Sample.of(panel.table, regression)
    fit, lacking = fit_sample(sample, model), left_out(sample, regression.formula.predictors)
    repairs = panel.table.notices(regression.columns)
    return replace(fit, notices=distinct(repairs, panel.notices, fit.notices, lacking))


def as_source(data: pd.DataFrame | Imputations) -> Source:
    return data if isinstance(data, Imputations) else Table(data)


def fit_sample(
    sample: Sample, model: Repeated | None = None, *, robust: str | None = None, firth: bool = False
) -> Fit:
    if model is not None:
        return fit_repeated(sample, model)
    regression, robust = sample.regression, robust or sample.regression.robust
    if regression.family in EXTENDED:
        return fit_extended(sample, robust)
    family, pooled = FAMILIES[regression.family], isinstance(sample.source, Imputations)
    estimates, penalised, notices = estimate_all(sample, robust=robust, firth=firth)
    figures = _figures(sample, estimates)
    if figures.get("r_squared", 0) > 1 - 1e-13:
        raise ModelError(
            f"The predictors determine '{regression.formula.outcome_label}' exactly, so there is "
            "no error to estimate. Leave out what it was computed from."
        )
    if regression.family == "poisson" and not robust and overdispersed(estimates):
        fact = (
            f"The counts are overdispersed (Pearson dispersion {estimates.pearson.mean():.1f}), "
            "so Poisson standard errors are too small."
        )
        notices.append(
            Notice("overdispersed", fact, "Use the quasipoisson or negative_binomial family, or robust errors.")
        )
    return Fit(
        title=TITLES[family.name],
        terms=tuple(sample.matrix.names),
        estimates=estimates.coefficients,
        covariances=estimates.covariance,
        complete_df=float(estimates.residual_df[0]) if pooled or family.free_dispersion else np.inf,
        n=round(estimates.rows.mean()),
        pooled=pooled,
        formula=str(regression.formula),
        family=family.name,
        ratio=family.ratio,
        firth=penalised,
        robust=robust,
        groups=sample.matrix.spans,
        figures=figures,
        sample=sample,
        notices=distinct(regression.notices, sample.notices, notices),
        **sample.table.origin,
    )


def overdispersed(estimates: Estimates) -> bool:
    dispersion, df = estimates.pearson.mean(), estimates.residual_df.min()
    return bool(dispersion > 1.2 and chdtrc(df, dispersion * df) < 0.01)


def _figures(sample: Sample, estimates: Estimates) -> dict[str, Any]:
    family = FAMILIES[sample.regression.family]
    figures: dict[str, Any] = {"deviance": estimates.deviance.mean()}
    if family.name == "cox":
        return {
            "events": int(estimates.residual_df[0] + (~np.isnan(estimates.coefficients[0])).sum()),
            "log_likelihood": -figures["deviance"] / 2,
        }
    if family.name != "binomial":
        figures["dispersion"] = estimates.pearson.mean()
    if family.name == "gaussian":
        intercept = sample.regression.formula.intercept
        unexplained = estimates.deviance / estimates.null_deviance
        adjusted = unexplained * (estimates.rows - intercept) / estimates.residual_df
        figures["sigma"] = np.sqrt(figures["dispersion"])
        figures |= {
            "r_squared": _mean_r_squared(1 - unexplained),
            "adj_r_squared": _mean_r_squared(1 - adjusted),
        }
    return figures


def _mean_r_squared(values: np.ndarray) -> float:
    """Averaged on Fisher's z scale (Harel, 2009), as mice::pool.r.squared."""
    if len(values) == 1 or values.min() <= 0 or values.max() >= 1 - 1e-13:
        return float(values.mean())
    return float(np.tanh(np.arctanh(np.sqrt(values)).mean()) ** 2)


def left_out(sample: Sample, columns: list[str]) -> list[Notice]:
    table, source = sample.table, sample.source
    unused = np.ones(table.rows, bool)
    unused[sample.rows] = False
    lacking = {name: np.isnan(source.stack(name, range(1))[0]) & unused for name in columns}
    incomplete = tuple(name for name, rows in lacking.items() if rows.any())
    if not incomplete:
        return []
    count = np.logical_or.reduce(list(lacking.values())).sum()
    fact = (
        f"{count:,} of {table.rows:,} rows were left out for missing values in "
        f"{listed(incomplete)}."
    )
    return [
        Notice("rows_left_out", fact, "" if isinstance(source, Imputations) else "Impute to use them.", incomplete)
    ]
