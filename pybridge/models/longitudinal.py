"""Fitting GEE, mixed models and MMRM to a data set, or to every imputation."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pybridge.errors import DataError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.models.clustered import Clusters, Standardised
from pybridge.models.estimation import not_estimable
from pybridge.models.repeated import GEE, MMRM, Repeated
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.descent import hessian
from pybridge.numerics.families import FAMILIES
from pybridge.numerics.gee import Working, solve_gee, working_correlation
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import satterthwaite

_FEW_SUBJECTS = 40


class _One(NamedTuple):
    beta: Array
    covariance: Array
    components: dict[str, float]
    log_likelihood: float = np.nan
    theta: Array | None = None


def fit_repeated(sample: Sample, model: Repeated) -> Fit:
    regression, clusters = sample.regression, Clusters.of(sample, model)
    family, about_weights = FAMILIES[regression.family], list[Notice]()
    if regression.weights:
        about_weights = _judge_weights(sample, clusters, regression.weights.label)
        sample = replace(sample, regression=replace(regression, weight_kind="sampling"))
    working, rows = _working(clusters), []
    estimates, covariances, errors = [], [], None
    results, memory = list[_One](), list[Array]()
    for draw in range(sample.source.m):
        if sample.ragged:  # Who is alive at a visit may differ between imputations.
            clusters = Clusters.of(sample, model, draw)
            working = _working(clusters)
        rows.append(len(clusters.subject))
        data = Standardised(sample, clusters, draw)
        if isinstance(model, GEE):
            one = _gee(data, working)
        elif family.discrete:
            one = _logistic(data)
        else:
            one = _normal(data, model.reml, results[-1].theta if results else None, memory)
            if errors is None and one.theta is not None:
                back = np.nan_to_num(data.jacobian)
                spread = data.uncertainty(one.theta, model.reml)
                errors = back @ data.normal.covariance_errors(one.theta, spread) @ back.T
        results.append(one)
        estimates.append(data.coefficients(one.beta))
        covariances.append(data.jacobian @ one.covariance @ data.jacobian.T)
    components = {
        name: float(np.mean([one.components[name] for one in results])) for name in one.components
    }
    pooled, terms = isinstance(sample.source, Imputations), np.array(sample.matrix.names)
    notices = not_estimable(sample, np.array(estimates)) + about_weights
    return Fit(
        title=_title(model, family.name),
        terms=tuple(sample.matrix.names),
        estimates=np.array(estimates),
        covariances=np.array(covariances),
        complete_df=np.inf
        if errors is None
        else satterthwaite(np.eye(len(terms)), covariances[0], errors),
        covariance_errors=errors,
        n=round(np.mean(rows)),
        pooled=pooled,
        formula=str(regression.formula),
        family=family.name,
        ratio=family.ratio,
        groups=sample.matrix.spans,
        figures={"subjects": clusters.count}
        | ({} if pooled or isinstance(model, GEE) else {"log_likelihood": one.log_likelihood}),
        components=components,
        model=model,
        sample=sample,
        notices=distinct(
            regression.notices, sample.notices, notices, _cautions(clusters, components, pooled)
        ),
        **sample.table.origin,
    )


def _judge_weights(sample: Sample, clusters: Clusters, label: str) -> list[Notice]:
    """Only GEE takes weights, and its sandwich makes them sampling weights."""
    model, regression = clusters.model, sample.regression
    if not isinstance(model, GEE):
        raise DataError(
            f"{type(model).__name__} takes no weights: its likelihood would read them as "
            "precisions, and its errors would not be design-based. Use pb.GEE (--model gee). For "
            "dropout, use pb.ipw."
        )
    assert regression.weights is not None
    weights = regression.weights.values(sample.lookup(range(sample.source.m)))
    first = np.unique(clusters.subject, return_index=True)[1][clusters.subject]
    constant = np.allclose(weights, weights[:, first], rtol=1e-9, atol=0)
    if regression.weight_kind != "sampling":
        if not constant:
            raise DataError(
                f"The weights '{label}' could be counts, and vary within subjects. GEE takes "
                "sampling weights, or weights that are constant within each subject. If they are "
                "sampling weights, give robust=True (--robust HC0)."
            )
        fact = f"The weights '{label}' could be counts, but GEE takes them as sampling weights."
        return [Notice("counts_as_sampling_weights", fact, "If a subject stands for that many, repeat it under new ids.")]
    if constant or model.correlation == "independence":
        return []
    fact = (
        f"The weights '{label}' vary within subjects. With the {model.correlation} working "
        "correlation, such weights may not remove the bias of selection."
    )
    return [Notice("weights_vary", fact, "Use the independence correlation.")]


def _working(clusters: Clusters) -> Working | None:
    if not isinstance(clusters.model, GEE):
        return None
    return working_correlation(clusters.model.correlation, clusters.subject, clusters.visit)


def _gee(data: Standardised, working: Working | None) -> _One:
    assert working is not None
    family, weights = data.problem.family, data.problem.weights[0]
    found = solve_gee(
        data.x, data.y, data.offset, family, data.clusters.subject, working, data.start, weights
    )
    visits = data.clusters.visits
    pairs = (
        [f"cor({a}, {b})" for i, a in enumerate(visits) for b in visits[i + 1 :]]
        if len(found.correlation) > 1
        else ["cor"]
    )
    components = dict(zip(pairs, found.correlation, strict=False)) | {
        "scale": found.scale * data.scale**2
    }
    return _One(found.estimate, found.covariance, components)


def _logistic(data: Standardised) -> _One:
    model, found = data.logistic
    covariance = np.linalg.pinv(hessian(model.deviance, found) / 2)[:-1, :-1]
    return _One(
        found[:-1], covariance, {"sd((Intercept))": found[-1]}, -model.deviance(found)[0] / 2
    )


def _normal(data: Standardised, reml: bool, start: Array | None, memory: list[Array]) -> _One:
    if start is not None and not memory:  # A boundary is a saddle here, so start a little off it.
        start = 0.9 * start + 0.1 * data.normal.structure.start
    theta = data.normal.fit(reml, start, memory)
    deviance = data.normal.deviance(theta, reml=reml)[0] + 2 * data.normal.rows * np.log(data.scale)
    if reml:
        deviance -= 2 * np.linalg.slogdet(data.jacobian[data.basis.kept])[1]
    return _One(
        *data.normal.coefficients(theta), data.variance_components(theta), -deviance / 2, theta
    )


def _title(model: Repeated, family: str) -> str:
    if isinstance(model, GEE):
        return f"GEE ({family}, {model.correlation}, robust errors)"
    if family == "binomial":
        return "Logistic mixed model (random intercept)"
    method = "REML" if model.reml else "ML"
    if isinstance(model, MMRM):
        return f"MMRM ({model.covariance.replace('_', ' ')}, {method})"
    return f"Linear mixed model (random {model.random}, {method})"


def _cautions(clusters: Clusters, components: dict[str, float], pooled: bool) -> list[Notice]:
    notices, sizes = [], np.bincount(clusters.subject)
    if isinstance(clusters.model, GEE):
        if clusters.visits and not pooled and sizes.min() < len(clusters.visits):
            fact = "Some visits are missing, and GEE is biased if that depends on earlier outcomes."
            notices.append(
                Notice("gee_with_missed_visits", fact, "pb.compare shows it beside a mixed model, imputation and weighting.")
            )
        if clusters.count < _FEW_SUBJECTS:
            notices.append(
                Notice("few_subjects", 
                    f"With {clusters.count} subjects, robust standard errors tend to be too small."
                )
            )
    elif clusters.random:
        floor = 1e-4 * components.get("sd(residual)", 1.0)
        if components.get("sd((Intercept))", np.inf) < floor or any(
            name.startswith("cor") and abs(value) > 0.9999 for name, value in components.items()
        ):
            notices.append(
                Notice("singular_fit", 
                    "The random effects' covariance is on its boundary (a singular fit).",
                    "Consider fewer random effects.",
                )
            )
    return notices
