"""Which R checks go with which result, and which of them are its headline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch

from pybridge.comparison.compare import Comparison
from pybridge.errors import DataError
from pybridge.imputation.em import NormalEstimates
from pybridge.imputation.imputations import Imputations
from pybridge.mnar.delta.adjustment import Sensitivity
from pybridge.mnar.joint import JointFit
from pybridge.mnar.mixture import MixtureFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.mnar.selection_model import SelectionModel
from pybridge.models.checks import FitChecks
from pybridge.models.estimates import Derived, Estimates
from pybridge.models.fit import Fit
from pybridge.models.joint_tests import Test
from pybridge.rbridge.checks.default_mice import default_mice_jobs
from pybridge.rbridge.checks.delta import delta_jobs
from pybridge.rbridge.checks.dropout import joint_job, mixture_job, reference_jobs, weighted_job
from pybridge.rbridge.checks.estimand import derived_job, term_tests_jobs, test_job
from pybridge.rbridge.checks.imputation import imputation_jobs
from pybridge.rbridge.checks.isni import isni_jobs, longitudinal_isni_jobs, selection_jobs
from pybridge.rbridge.checks.model import model_job
from pybridge.rbridge.checks.screen import (
    dropout_jobs,
    em_jobs,
    mcar_jobs,
    mechanism_jobs,
    pattern_jobs,
)
from pybridge.rbridge.checks.study import data_of, stage_one_job
from pybridge.rbridge.checks.validation import external_job, fit_checks_job, optimism_jobs
from pybridge.rbridge.code import Code, block, r
from pybridge.rbridge.jobs import Job, aside, not_covered, within
from pybridge.results import Result
from pybridge.screens.dropout import Dropout
from pybridge.screens.isni.glm import Isni
from pybridge.screens.isni.repeated import LongitudinalIsni
from pybridge.screens.little import McarTest
from pybridge.screens.mechanism import Mechanism
from pybridge.screens.patterns import Patterns
from pybridge.selection.search import Stage
from pybridge.simulation.result import Simulation
from pybridge.study.result import Study
from pybridge.validation.external import ExternalValidation
from pybridge.weighting.weighted_fit import WeightedFit


@singledispatch
def jobs_for(result: object) -> Iterator[Job]:
    if not isinstance(result, Result):
        raise DataError(f"check_r takes a result of pybridge, not a {type(result).__name__}.")
    yield Job("stats", type(result).__name__, why_not="Check the study that this came from.")


jobs_for.register(LongitudinalIsni, longitudinal_isni_jobs)
jobs_for.register(Patterns, pattern_jobs)
jobs_for.register(Dropout, dropout_jobs)
jobs_for.register(Mechanism, mechanism_jobs)
jobs_for.register(McarTest, mcar_jobs)
jobs_for.register(NormalEstimates, em_jobs)
jobs_for.register(Isni, isni_jobs)
jobs_for.register(Imputations, imputation_jobs)
jobs_for.register(SelectionModel, selection_jobs)


def _estimation(fit: Estimates, made: Code | None = None, *, last: bool = False) -> Iterator[Job]:
    """The jobs after which R holds its own version of this fit, in `found` or `derived`."""
    if isinstance(fit, Derived):
        yield from aside(_estimation(fit.basis))
        yield _following(fit.basis, derived_job(fit, needed_later=not last))
    elif isinstance(fit, WeightedFit):
        yield weighted_job(fit)
    elif isinstance(fit, MixtureFit):
        yield mixture_job(fit)
    elif isinstance(fit, JointFit):
        yield joint_job(fit)
    else:
        yield model_job(fit, made)


def _following(fit: Estimates, job: Job) -> Job:
    """What is asked of differences or contrasts starts from those, not from their fit."""
    return (
        job
        if not isinstance(fit, Derived)
        else replace(job, setup=block(r("found <- derived"), job.setup))
    )


def _addition(part: Result) -> Job:
    """It continues from the estimation of the fit that it was made from."""
    if isinstance(part, Test):
        return test_job(part)
    if isinstance(part, FitChecks):
        return fit_checks_job(part)
    if isinstance(part, ExternalValidation):
        return external_job(part)
    assert isinstance(part, Derived)
    return derived_job(part)


def _with_additions(fit: Estimates, made: Code | None = None) -> Iterator[Job]:
    if not fit.terms:
        return
    yield from _estimation(fit, made, last=True)
    if isinstance(fit, Fit):
        yield from map(_addition, fit.additions)
    if isinstance(fit, ReferenceFit):
        yield from reference_jobs(fit)


@jobs_for.register
def _fit_jobs(fit: Estimates) -> Iterator[Job]:
    yield from _with_additions(fit)
    model = fit
    while isinstance(model, Derived):
        model = model.basis
    if isinstance(model, ReferenceFit) and model is not fit:
        yield from reference_jobs(model)
    elif isinstance(model, MixtureFit | JointFit) and model is fit:
        yield from within("Under MAR", _with_additions(model.under_mar), headline=False)
    elif model.pooled and not isinstance(model, ReferenceFit):
        yield not_covered("the imputations themselves, which R was given")
        yield from default_mice_jobs(model)


@jobs_for.register(Test)
@jobs_for.register(FitChecks)
@jobs_for.register(ExternalValidation)
def _part_jobs(part: Test | FitChecks | ExternalValidation) -> Iterator[Job]:
    yield from aside(_estimation(part.fit))
    yield _following(part.fit, _addition(part))


@jobs_for.register
def _stage_jobs(stage: Stage) -> Iterator[Job]:
    yield from jobs_for(stage.fit)
    yield not_covered("the selection, which is checked with the whole study")


@jobs_for.register
def _simulation_jobs(result: Simulation) -> Iterator[Job]:
    for method, found in result.experiment.results(0).items():
        fit = found if isinstance(found, Fit) else found.fit
        yield from within(f"First replicate, {method}", _with_additions(fit), headline=False)
    yield not_covered("the other replicates, and the rates over them all", headline=True)


@jobs_for.register
def _sensitivity_jobs(result: Sensitivity) -> Iterator[Job]:
    yield from within("Under MAR", _with_additions(result.fit))
    yield from aside(imputation_jobs(result.imputations, result.fit))
    for curve in result.curves:
        yield from delta_jobs(result, curve)
    for assumption, fit in result.alternatives:
        yield from within(assumption, _with_additions(fit), headline=isinstance(fit, ReferenceFit))
    yield from default_mice_jobs(result.fit)


@jobs_for.register
def _study_jobs(study: Study) -> Iterator[Job]:
    yield stage_one_job(study)
    for stage in filter(None, [study.stage_one, study.stage_two]):
        yield from within(stage.title, _stage_of(study, stage), headline=stage is study.final)
    if study.imputations and study.stage_two:
        fit = study.stage_two.fit
        yield from aside(imputation_jobs(study.imputations, fit if fit.pooled else None))
        yield not_covered("the order of selection in stage two")
    if study.mcar_test:
        yield from aside(mcar_jobs(study.mcar_test))
    if study.isni:
        yield from aside(isni_jobs(study.isni))
    if study.screens.isni_auxiliary:
        yield from within(
            "With auxiliaries", isni_jobs(study.screens.isni_auxiliary), headline=False
        )
    if study.sensitivity:
        first, *others = study.sensitivity.curves
        yield from aside(delta_jobs(study.sensitivity, first))
        yield from (not_covered(f"the delta adjustment of {curve.column}") for curve in others)
    if study.screens.compared_stages:
        yield not_covered("the comparison of complete cases with the imputed data")
    if study.screened_out:
        yield not_covered("the tests of screened-out candidates")
    yield from optimism_jobs(study)
    if study.stage_two:
        yield from default_mice_jobs(study.stage_two.fit)


def _stage_of(study: Study, stage: Stage) -> Iterator[Job]:
    fit = stage.fit
    if not fit.terms:
        return
    yield from _estimation(fit)
    if fit.pooled:
        yield from term_tests_jobs(fit)
    if stage is study.final and stage.selected:
        yield from aside([fit_checks_job(study.checks)])
    if stage is study.final and study.external:
        yield from aside([external_job(study.external)])


@jobs_for.register
def _comparison_jobs(comparison: Comparison) -> Iterator[Job]:
    for approach in comparison.approaches:
        if fit := approach.fit:
            jobs = _with_additions(fit, data_of(comparison, approach))
            yield from within(approach.method, jobs)
        if fit and fit.pooled:
            own = imputation_jobs(fit.sample.imputations, fit)
            yield from within(approach.method, own, headline=False)
            yield from default_mice_jobs(fit)
