"""Which R checks go with which result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from pybridge.errors import DataError
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.joint_normal import NormalEstimates
from pybridge.mnar.adjustment import Sensitivity
from pybridge.mnar.joint import JointFit
from pybridge.mnar.mixture import MixtureFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.mnar.selection import SelectionModel
from pybridge.models.checks import FitChecks
from pybridge.models.result import Fit
from pybridge.rbridge.imputation_jobs import imputation_jobs
from pybridge.rbridge.jobs import Job, expect, safe_frame, within
from pybridge.rbridge.longitudinal_jobs import longitudinal_isni_jobs, repeated_jobs, weighted_jobs
from pybridge.rbridge.mnar_jobs import delta_jobs, joint_jobs, reference_jobs, selection_jobs
from pybridge.rbridge.model_jobs import fit_jobs
from pybridge.rbridge.screen_jobs import em_jobs, isni_jobs, mcar_jobs, pattern_jobs
from pybridge.rbridge.validation_jobs import external_jobs, fit_check_jobs, optimism_jobs
from pybridge.results import Result
from pybridge.screens.little import McarTest
from pybridge.screens.local_sensitivity import Isni
from pybridge.screens.longitudinal_sensitivity import LongitudinalIsni
from pybridge.screens.mechanisms import Mechanism
from pybridge.screens.missingness import Patterns
from pybridge.screens.retention import Dropout
from pybridge.study.comparison import Comparison
from pybridge.study.external import ExternalValidation
from pybridge.study.operating import Simulation
from pybridge.study.result import Study
from pybridge.weighting.weighted_fit import WeightedFit


@singledispatch
def jobs_for(result: object) -> Iterator[Job]:
    if not isinstance(result, Result):
        raise DataError(f"check_r takes a result of pybridge, not a {type(result).__name__}.")
    yield Job("stats", type(result).__name__, why_not="Check the fit or study that this came from.")


jobs_for.register(WeightedFit, weighted_jobs)
jobs_for.register(LongitudinalIsni, longitudinal_isni_jobs)
jobs_for.register(Patterns, pattern_jobs)
jobs_for.register(McarTest, mcar_jobs)
jobs_for.register(NormalEstimates, em_jobs)
jobs_for.register(Isni, isni_jobs)
jobs_for.register(Imputations, imputation_jobs)
jobs_for.register(FitChecks, fit_check_jobs)
jobs_for.register(ExternalValidation, external_jobs)
jobs_for.register(SelectionModel, selection_jobs)
jobs_for.register(ReferenceFit, reference_jobs)
jobs_for.register(JointFit, joint_jobs)
jobs_for.register(MixtureFit, lambda fit: within("By pattern", repeated_jobs(fit.stratified)))


@jobs_for.register
def _fit_jobs(fit: Fit) -> Iterator[Job]:
    yield from repeated_jobs(fit) if fit.model else fit_jobs(fit)
    for part in fit.additions:
        if isinstance(part, FitChecks | ExternalValidation):
            yield from jobs_for(part)


@jobs_for.register
def _simulation_jobs(result: Simulation) -> Iterator[Job]:
    """One replicate stands for them all."""
    for method, found in result.experiment.results(0).items():
        if not isinstance(found, str):
            fit = found if isinstance(found, Fit) else found.fit
            yield from within(f"First replicate, {method}", jobs_for(fit))


@jobs_for.register
def _sensitivity_jobs(result: Sensitivity) -> Iterator[Job]:
    yield from within("Under MAR", jobs_for(result.fit))
    yield from delta_jobs(result)
    for assumption, fit in result.alternatives:
        yield from within(assumption, jobs_for(fit))


@jobs_for.register
def _study_jobs(study: Study) -> Iterator[Job]:
    yield _stage_one(study)
    yield from within("Complete cases", fit_jobs(study.stage_one.fit))
    if study.mcar_test:
        yield from mcar_jobs(study.mcar_test)
    if study.isni:
        yield from isni_jobs(study.isni)
    if study.screens.isni_auxiliary:
        yield from within("With auxiliaries", isni_jobs(study.screens.isni_auxiliary))
    if study.stage_two and study.imputations:
        fit = study.stage_two.fit
        yield from within(study.stage_two.title, jobs_for(fit))
        yield from imputation_jobs(study.imputations, fit if fit.pooled else None)
    if study.sensitivity:
        yield from delta_jobs(replace(study.sensitivity, curves=study.sensitivity.curves[:1]))
    if study.final.selected:
        yield from fit_check_jobs(study.checks)
    yield from optimism_jobs(study)
    if study.external:
        yield from external_jobs(study.external)


@jobs_for.register
def _comparison_jobs(comparison: Comparison) -> Iterator[Job]:
    for method, fit in comparison.fits.items():
        yield from within(method, jobs_for(fit))


@jobs_for.register
def _mechanism_jobs(result: Mechanism) -> Iterator[Job]:
    def arguments() -> dict[str, Any]:
        data = safe_frame("x", np.concatenate(result.designs)).assign(y=result.observed * 1.0)
        return {"data": data, "widths": [len(design) for design in result.designs]}

    tests = result.tests
    expected = [
        expect(key, [f"{key} of {name}" for name in tests["depends_on"]], tests[key], "glm", 1.0)
        for key in ("chi_square", "df")
    ]
    yield Job("stats", "glm of being observed", "mechanism", "check_mechanism", arguments, expected)


@jobs_for.register
def _dropout_jobs(result: Dropout) -> Iterator[Job]:
    expected = [
        expect("dropouts", ["dropouts"], result.dropouts, "exact"),
        expect("with_gaps", ["subjects with gaps"], result.with_gaps, "exact"),
    ]
    yield Job(
        "base",
        "dropout",
        "patterns",
        "check_dropout",
        lambda: {"data": safe_frame("v", result.observed.T)},
        expected,
    )


def _stage_one(study: Study) -> Job:
    question, stage, table = study.question, study.stage_one, study.table
    names, limits = question.candidates, question.thresholds
    y, _, time = question.base.response(table.observed)
    others = {"y": y[0], "w": 1.0, "offset": 0.0} | ({} if time is None else {"time": time[0]})
    entry = [stage.selected.index(name) + 1 if name in stage.selected else 0 for name in names]
    return Job(
        "stats",
        "Stage-one selection",
        "stage_one",
        "check_stage_one",
        lambda: {
            "data": safe_frame("v", np.array([table[name].values for name in names])).assign(
                **others
            ),
            "family": question.base.family,
            "levels": [len(table[name].levels) for name in names],
            "keep": [names.index(name) + 1 for name in question.keep],
            "screen": limits.screen,
            "collinearity": limits.collinearity,
            "selection": limits.selection,
        },
        [
            expect(
                "screened",
                [f"{name} passes the screens" for name in names],
                [name in stage.screened for name in names],
                "exact",
            ),
            expect("entry", [f"step at which {name} enters" for name in names], entry, "exact"),
            expect("n", ["rows"], stage.n, "exact"),
        ],
        cells=25 * table.rows * len(names),  # R refits for every candidate at every step
    )
