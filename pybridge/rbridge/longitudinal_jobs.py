"""The R checks of repeated-measures models, weighting and longitudinal ISNI."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.panel import GAP
from pybridge.models.clustered import Clusters
from pybridge.models.repeated import GEE, MMRM, Repeated
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.rbridge.jobs import Expected, Job, expect, model_cells, model_frame, safe_frame
from pybridge.rbridge.model_jobs import inference, pool_numbers
from pybridge.rbridge.screen_jobs import index_tolerance
from pybridge.screens.longitudinal_sensitivity import LongitudinalIsni
from pybridge.weighting.weighted_fit import WeightedFit

IN_MMRM = {"unstructured": "us", "compound_symmetry": "cs", "ar1": "ar1"}
_IN_ISNI = {"compound_symmetry": "CS", "ar1": "AR1", "common_variance": "UN"}


def repeated_jobs(fit: Fit) -> Iterator[Job]:
    sample, model, estimable = fit.sample, fit.model, ~np.isnan(fit.estimates[0])
    assert sample is not None and model is not None
    settings: dict[str, Any]
    why_not, kind = "", "optimiser"
    if isinstance(model, GEE):
        names, settings, kind = (
            ("geepack", "geeglm", "check_gee"),
            {"family": fit.family, "correlation": model.correlation},
            "glm",
        )
    elif isinstance(model, MMRM):
        names, settings = (
            ("mmrm", "mmrm", "check_mmrm"),
            {"covariance": IN_MMRM.get(model.covariance, ""), "reml": model.reml},
        )
        why_not = "" if settings["covariance"] else "mmrm lacks this covariance structure."
    else:
        names = "lme4", "glmer" if fit.family == "binomial" else "lmer", "check_mixed"
        settings = {"family": fit.family, "reml": model.reml}
    expected = inference(fit, estimable, kind)[: 1 if fit.pooled else 2]
    if isinstance(model, MMRM) and not fit.pooled:
        terms = np.array(fit.terms)[
            estimable
        ]  # R centres the terms, which changes the intercept's df.
        expected.append(
            expect(
                "df",
                [f"df of {t}" for t in terms],
                fit.combined.df[estimable],
                kind,
                where=terms != "(Intercept)",
            )
        )
    package, title, function = names
    yield Job(
        package,
        title,
        "repeated",
        function,
        lambda: {"data": _clustered(sample, model, estimable), **settings},
        expected,
        10 * model_cells(sample),
        why_not,
    )
    if fit.pooled:
        yield pool_numbers(fit, estimable)


def weighted_jobs(fit: WeightedFit) -> Iterator[Job]:
    sample, weights, estimable = fit.sample, fit.weights, ~np.isnan(fit.estimates[0])
    assert sample is not None
    attendance = weights.attendance

    def arguments() -> dict[str, Any]:
        rows = pd.RangeIndex(attendance.table.rows)
        data = model_frame(sample, estimable).set_axis(sample.rows).reindex(rows)
        data = data.join(safe_frame("s", weights.s).set_axis(np.flatnonzero(attendance.at_risk)))
        flags = {
            "at_risk": attendance.at_risk,
            "observed": attendance.observed,
            "used": rows.isin(sample.rows),
        }
        visit = attendance.panel.visit + 1 if attendance.panel else 1
        data = data.assign(id=weights.subject, visit=visit, **flags).astype(float)
        return {
            "data": data,
            "family": fit.family,
            "stabilise": weights.stabilise,
            "trim": weights.trim or 1,
        }

    why_not = (
        "R has no counterpart under Firth's penalty."
        if fit.firth
        else "Nothing is missing." * bool(weights.came.all())
    )
    yield Job(
        "sandwich",
        "weighted glm",
        "ipw",
        "check_ipw",
        arguments,
        inference(fit, estimable, "glm")[:2],
        model_cells(sample),
        why_not,
    )


def longitudinal_isni_jobs(result: LongitudinalIsni) -> Iterator[Job]:
    sample, model = result.sample, result.model
    estimable = np.flatnonzero(~np.isnan(result.estimate[: len(sample.design.names)]))
    observed = sample.table.complete_rows(sample.regression.formula.outcomes)
    status, before = (codes[sample.rows] for codes in result.panel.statuses(observed))
    if isinstance(model, MMRM):
        name, title = _IN_ISNI.get(model.covariance, ""), "isnimgm, with its n/(n - p) convention"
    else:
        name, title = (
            ("logistic", "isniglmmbin") if result.family == "binomial" else ("mixed", "isnilmm")
        )

    def arguments() -> dict[str, Any]:
        s = result.missing_design.matrix(sample.lookup(range(1)), 1, len(sample.rows))[0]
        complete_first = s[np.argsort(np.isnan(s).any(axis=1), kind="stable")]
        data = _clustered(sample, model, estimable).join(safe_frame("s", complete_first))
        return {"data": data.assign(g=status, gp=before).astype(float), "model": name}

    formulas = sample.regression.formula, result.missing_design.formula
    reasons = {
        "The package lacks this covariance structure.": not name,
        "isnimgm renumbers the visits after a gap, so its AR1 and UN estimates are wrong.": name
        in ("AR1", "UN")
        and (status == GAP).any(),
        "The check covers models with an intercept and no offset.": formulas[0].offsets
        or not all(f.intercept for f in formulas),
        "No outcome is missing.": not result.n_missing,
    }
    index = (result.isni + result.convention)[estimable]
    tolerance = index_tolerance(index, result.std_error[estimable], result.sd_outcome)
    expected = Expected(
        "isni", [f"index of {result.terms[j]}" for j in estimable], index, tolerance
    )
    job = Job(
        "isni",
        title,
        "isni_longitudinal",
        "check_isni_longitudinal",
        arguments,
        [expected],
        200 * model_cells(sample),
        next((why for why, holds in reasons.items() if holds), ""),
    )
    faults = {
        "UN": ("isnimgm's UN information has a wrong derivative, worth a few per cent.", 50),
        "logistic": ("isniglmmbin's quadrature is coarse, which is worth up to 20%.", 200),
    }
    yield replace(job, fault=faults[name][0], fault_size=faults[name][1]) if name in faults else job


def _clustered(sample: Sample, model: Repeated, estimable: Any) -> pd.DataFrame:
    clusters, m = Clusters.of(sample, model), sample.source.m
    visit = np.zeros(len(sample.rows)) if clusters.visit is None else clusters.visit
    data = model_frame(sample, estimable).assign(
        id=np.tile(clusters.subject + 1.0, m), visit=np.tile(visit + 1.0, m)
    )
    if clusters.random is None:
        return data
    z = clusters.random.matrix(sample.lookup(range(m)), m, len(sample.rows))
    return data.join(safe_frame("z", np.concatenate(z, axis=1)))
