"""The R checks of analyses under missing not at random."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.mnar.adjustment import Sensitivity
from pybridge.mnar.curves import Curve, shifted_fit
from pybridge.mnar.joint import JointFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.mnar.selection import SelectionModel
from pybridge.mnar.shifts import LogOddsShift
from pybridge.models.result import Fit
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.imputation_jobs import imputation_jobs
from pybridge.rbridge.jobs import Expected, Job, expect, model_cells, safe_frame, within
from pybridge.rbridge.longitudinal_jobs import IN_MMRM, repeated_jobs
from pybridge.rbridge.model_jobs import fit_jobs, inference
from pybridge.rbridge.screen_jobs import selection_frame
from pybridge.rbridge.tolerances import FALSE_ALARM


def delta_jobs(result: Sensitivity) -> Iterator[Job]:
    """At the furthest point of each curve: the pooled fit exactly, and mice's own adjustment."""
    for curve in result.curves:
        j = int(np.linalg.norm(curve.points, axis=1).argmax())
        delta = curve.points[j] @ np.array([axis.share for axis in curve.axes])
        sample = shifted_fit(result.fit, curve.shift, delta).sample
        fit = replace(curve.fits[j], sample=sample)
        part = f"{curve.column} shifted by {' and '.join(f'{d:.3g}' for d in curve.points[j])}"
        yield from within(part, repeated_jobs(fit) if fit.model else fit_jobs(fit))
        yield from within(part, (_by_mice(job, curve, delta) for job in _imputing(fit)))


def _imputing(fit: Fit) -> Iterator[Job]:
    assert fit.sample is not None
    regression = fit.sample.regression
    plain = not (regression.formula.nonlinear or regression.formula.offsets or regression.weights)
    return imputation_jobs(fit.sample.imputations, fit if plain and not fit.model else None)


def _by_mice(job: Job, curve: Curve, delta: np.ndarray) -> Job:
    shift, job = curve.shift, replace(job, title="its own delta adjustment")
    if job.why_not:
        return job
    if np.ptp(delta) or shift.column.kind == "ordinal" or np.isfinite(shift.limits[1]):
        return replace(job, why_not="The check covers one delta for a continuous or binary column.")
    if curve.column not in job.columns:
        return replace(job, why_not="The column is derived from others.")
    sign = shift.sign if isinstance(shift, LogOddsShift) else 1
    more = {
        "shifted": job.columns.index(curve.column) + 1,
        "delta": sign * delta[0],
        "lowest": shift.limits[0],
    }
    return replace(job, arguments=lambda: job.arguments() | more)


def selection_jobs(result: SelectionModel) -> Iterator[Job]:
    index = result.isni
    estimable = ~np.isnan(index.estimate)
    for j in sorted({0, len(result.grid) - 1}):
        arguments = {"family": index.family, "gamma": result.grid[j]}
        yield Job(
            "base",
            f"selection model at gamma {result.grid[j]:.3g}",
            "selection",
            "check_selection",
            lambda more=arguments: {"data": selection_frame(index, estimable), **more},  # type: ignore[misc]
            inference(result.fits[j], estimable, "optimiser")[:1],
            500 * model_cells(index.sample),
        )


def reference_jobs(fit: ReferenceFit) -> Iterator[Job]:
    yield from repeated_jobs(fit)
    imputer, both = fit.imputer, fit.combined
    panel, kept = imputer.panel, imputer.kept

    def arguments() -> dict[str, Any]:
        data = safe_frame("x", imputer.own).join(safe_frame("a", imputer.design(fit.method)))
        offset = 0.0 if imputer.offset is None else imputer.offset[0]
        data = data.assign(y=imputer.y, offset=offset, id=panel.subject, visit=panel.visit)
        return {"data": data, "covariance": IN_MMRM[imputer.mmrm.covariance]}

    # Covariance parameters are drawn on one side and fixed on the other: a twentieth of an SE.
    margin = critical_t(fit.m - 1, FALSE_ALARM / len(kept)) * both.mc_error + both.std_error / 20
    labels = [f"estimate of {fit.terms[j]}" for j in kept]
    covered = fit.model == imputer.mmrm and imputer.mmrm.covariance in IN_MMRM
    yield Job(
        "mmrm",
        "conditional mean imputation",
        "dropout_models",
        "check_reference",
        arguments,
        [Expected("estimate", labels, both.estimate[kept], margin[kept])],
        20 * imputer.own.size,
        "" if covered else "The check covers an analysis by MMRM.",
    )


def joint_jobs(fit: JointFit) -> Iterator[Job]:
    yield from within("Under MAR", repeated_jobs(fit.under_mar))
    model = fit.likelihood

    def arguments() -> dict[str, Any]:
        seen = safe_frame("x", model.x).join(safe_frame("z", model.z))
        seen = seen.assign(y=model.y, id=model.subject, part=0)
        risk = safe_frame("s", model.s).assign(y=model.left[:, 0], id=model.at_risk, part=1)
        return {"data": pd.concat([seen, risk], ignore_index=True), "theta": fit.theta}

    value = -model.deviance(fit.theta)[0] / 2
    expected = [
        expect("log_likelihood", ["standardised log-likelihood"], value, "glm"),
        expect("gain", ["gain from further search"], 0.0, "optimiser", 1.0),
    ]
    cells = 500 * model.x.size
    yield Job(
        "base", "joint likelihood", "dropout_models", "check_joint", arguments, expected, cells
    )
