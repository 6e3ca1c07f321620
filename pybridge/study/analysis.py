"""pb.analyze: the two stages, then how far the result can be pushed, and whether it validates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import Notice, PybridgeError, distinct
from pybridge.mnar.delta.adjustment import adjust
from pybridge.mnar.delta.curves import Curve
from pybridge.mnar.delta.shifts import incomplete_predictors, usual_columns
from pybridge.mnar.grids import usual_grid
from pybridge.parallel import Progress, Workers, open_workers, silent
from pybridge.results import recorded
from pybridge.selection.thresholds import Thresholds
from pybridge.study.process import conduct
from pybridge.study.result import Study
from pybridge.study.settings import Settings
from pybridge.validation.bootstrap import Resampler, bootstrap
from pybridge.validation.external import validate

_SHIFTED_PREDICTORS = 3


@recorded
def analyze(
    data: pd.DataFrame,
    outcome: str,
    *,
    candidates: Iterable[str] | None = None,
    auxiliary: Iterable[str] = (),
    keep: Iterable[str] = (),
    exclude: Iterable[str] = (),
    family: str | None = None,
    event: object = None,
    m: int | None = None,
    iterations: int | None = None,
    stepwise: bool = False,
    weighting: bool = False,
    thresholds: Thresholds | Mapping[str, float] | None = None,
    bootstrap: int = 200,
    bootstrap_m: int = 5,
    id: str | None = None,
    external: pd.DataFrame | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Study:
    """Select a model with missingness screens, by the process of Van Ness et al. (2007).

    outcome: a binary, continuous or count column, or "Surv(time, event)".
    candidates: by default every usable column that has no other role.
    auxiliary: columns that inform the screens and the imputation, but are not candidates.
    keep: columns never dropped, such as the exposure and known confounders.
    family: by default binomial for two values; Poisson for skewed whole numbers that reach down to
        0 or 1, or quasi-Poisson if they are overdispersed; otherwise gaussian.
    m: by default the percentage of incomplete rows, from 20 to 100.
    stepwise: in stage two, select stepwise rather than backwards.
    weighting: in stage two, weight the complete cases rather than use the imputations.
    bootstrap: resamples for validation, or 0. Ctrl-C during them returns the study unvalidated.
    bootstrap_m: imputations inside each resample.
    id: where rows are clustered, the subjects to resample. Tests still take rows as independent.
    external: other data on which to validate the final model.
    scheduler: the address of a Dask cluster for the chains and the resamples.
    thresholds: a `Thresholds`, or those to change, as in {"screen": 0.1}.

    >>> data = pb.demo_cohort()
    >>> study = pb.analyze(
    ...     data, "delirium", candidates=["dementia_iqcode"], m=2, bootstrap=0, seed=1, workers=1
    ... )
    >>> study.final.selected
    ('dementia_iqcode',)
    """
    settings = Settings.of(locals())
    table = Table(data)
    design = StudyDesign(table, id)
    design.require_independent()
    _ = design.subject  # A faulty id is refused before the work starts.
    with open_workers(workers, scheduler) as pool:
        study = _with_sensitivity(conduct(table, settings, pool, progress), pool, progress)
        if external is not None:
            progress("Validating on the external data", 0, 1)
            study = _externally_validated(study, external, workers)
        return _bootstrapped(study, pool, progress) if bootstrap else study


def _noted(study: Study, notices: Iterable[Notice], **parts: object) -> Study:
    return replace(study, notices=distinct(study.notices, notices), **parts)  # type: ignore[arg-type]


def _with_sensitivity(study: Study, workers: Workers, progress: Progress) -> Study:
    """Step 8, whatever ISNI said: shift the outcome, and the most incomplete predictors."""
    question = study.question
    final = study.final
    imputed = study.imputations
    table = study.table
    regression = question.regression(final.selected)
    usual = usual_columns(table, regression)
    outcomes = regression.formula.outcomes
    if imputed is None or not final.selected or not usual:
        return study
    often = question.thresholds.missing * table.rows
    predictors = [
        name
        for name in incomplete_predictors(table, regression)[:_SHIFTED_PREDICTORS]
        if name in usual or len(table[name].missing_rows) > often
    ]
    try:
        fit = final.fit if final.fit.pooled else question.fit(imputed, final.selected)
        wanted: dict[str, object] = {name: None for name in usual if name in outcomes}
        wanted |= {name: usual_grid(table[name])[::2] for name in predictors}
        found = adjust(fit, wanted, workers=workers, progress=progress)
    except PybridgeError as error:
        fact = f"The sensitivity analysis could not be run. {error}"
        return _noted(study, [Notice("no_sensitivity", fact)])
    return replace(study, sensitivity=replace(found, curves=tuple(map(_focused, found.curves))))


def _focused(curve: Curve) -> Curve:
    """A shifted predictor is followed in its own estimate, and in any other that it overturns."""
    fit = curve.fits[0]
    if curve.column not in fit.groups:
        return curve
    own = [fit.terms[j] for j in fit.groups[curve.column]]
    terms = (t for t in curve.terms if t in own or np.isfinite(curve.tipping(0, t).significance))
    return replace(curve, terms=tuple(terms))


def _externally_validated(study: Study, data: pd.DataFrame, workers: int | None) -> Study:
    helpers = [name for name in study.procedure.used if name in Table(data).names]
    found = validate(study, data, auxiliary=helpers, seed=study.seed, workers=workers)
    return _noted(study, found.noted_as("External data"), external=found)


def _bootstrapped(study: Study, workers: Workers, progress: Progress) -> Study:
    """The headline stage is repeated. Little's test is not: duplicated rows would inflate it."""
    settings = study.settings
    final = study.final
    design = StudyDesign(study.table, settings.id).for_resampling()
    id = design.id
    sweeps = study.imputations.iterations if study.imputations else None
    procedure = replace(study.procedure, m=settings.bootstrap_m, iterations=sweeps)
    resampler = Resampler(
        study.table.only(procedure.used),
        final.fit,
        partial(procedure.develop, study.decision.headline),
        design.subject if id else None,
        study.seed,
    )
    m = procedure.m if final.fit.pooled else None
    unit = f"subjects ({id})" if id else "rows"
    try:
        found = bootstrap(resampler, final, settings.bootstrap, m, unit, workers, progress)
    except KeyboardInterrupt:
        fact = "The bootstrap was interrupted, so the model is not validated."
        return _noted(study, [Notice("interrupted", fact)], interrupted=True)
    except PybridgeError as error:
        return _noted(study, [Notice("not_validated", f"The model is not validated. {error}")])
    return _noted(study, [*found.notices, *design.clustering_notices()], validation=found)
