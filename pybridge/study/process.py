"""Steps 1 to 10: both stages, and the screens between them."""

from __future__ import annotations

import math
from dataclasses import replace

from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.formula.expression import Expression
from pybridge.numerics.families import POISSON, QUASIPOISSON
from pybridge.parallel import ALONE, Progress, Workers, silent
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage, select
from pybridge.study.decision import run_screens
from pybridge.study.procedure import Procedure
from pybridge.study.result import Study
from pybridge.study.roles import assign_roles, base_model
from pybridge.study.settings import Settings
from pybridge.weighting.weights import PositivityError

_FEWEST_IMPUTATIONS = 20


def conduct(
    table: Table, settings: Settings, workers: Workers = ALONE, progress: Progress = silent
) -> Study:
    progress("Checking the data", 0, 1)
    table, response, names, auxiliary, notices = assign_roles(table, settings)
    base = base_model(table, response, settings.family, settings.event)
    if settings.weighting and response.pair:
        raise DataError("Weighting is not available for a survival outcome; impute instead.")
    variables = {name: Expression.parse(name, table) for name in [*names, *auxiliary]}
    kept = tuple(name for name in settings.keep if name in names)
    question = Question(base, variables, tuple(names), kept, settings.thresholds, settings.stepwise)
    progress("Selecting on complete cases", 0, 1)
    one = select(table, question, workers=workers)
    if settings.family is None and base.family is POISSON:
        if any(notice.code == "overdispersed" for notice in one.notices):
            question = replace(question, base=replace(base, family=QUASIPOISSON))
            one = select(table, question, workers=workers)
        family = question.base.family
        fact = f"'{response.outcome_label}' looks like a count, so the family is {family}."
        remedy = "If it is a score or a measurement, give the family gaussian."
        notices.append(Notice("count_outcome", fact, remedy))
    used = [*response.outcomes, *names, *auxiliary]
    incomplete = int((~table.complete_rows(used)).sum())
    m = settings.m or max(_FEWEST_IMPUTATIONS, math.ceil(100 * incomplete / table.rows))
    procedure = Procedure(question, tuple(used), m, settings.iterations)
    imputed = two = forced = None
    if incomplete:
        imputed = procedure.impute(table, settings.seed, workers, progress)
        progress("Selecting again", 0, 1)
        try:
            two = procedure.weigh(table, one) if settings.weighting else None
        except PositivityError as failure:
            notices.append(Notice("positivity", failure.reason, "Stage two imputes instead."))
        two = two or select(imputed, question, workers=workers)
        try:
            forced = question.fit(table, two.selected)
        except ModelError as error:
            fact = f"Stage two's model cannot be fitted to the complete cases. {error}"
            notices.append(Notice("no_complete_case_fit", fact))
    progress("Screening the missingness", 0, 1)
    screens = run_screens(table, imputed, question, auxiliary, one, two)
    of_parts = (part.notices for part in (imputed, screens.mcar_test) if part)
    of_stages = (_labelled(stage) for stage in (one, two) if stage)
    return Study(
        settings=settings,
        procedure=procedure,
        table=table,
        auxiliary=tuple(auxiliary),
        stage_one=one,
        stage_two=two,
        imputations=imputed,
        forced=forced,
        screens=screens,
        notices=distinct(base.notices, notices, *of_parts, *of_stages),
        **table.origin,
    )


def _labelled(stage: Stage) -> list[Notice]:
    own = [n for n in stage.notices if n not in stage.fit.regression.notices]
    return [replace(notice, fact=f"{stage.title}: {notice.fact}") for notice in own]
