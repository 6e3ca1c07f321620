"""What R repeats of a study's selection, and of a comparison's simple methods."""

from __future__ import annotations

from dataclasses import replace

from pybridge.comparison.approaches import Approach, Filling
from pybridge.comparison.compare import Comparison
from pybridge.formula.syntax import Name
from pybridge.rbridge.code import Code, block, call, column, columns, r
from pybridge.rbridge.jobs import Job, expect
from pybridge.rbridge.model_code import Model, family_in_r, long_in_r
from pybridge.study.result import Study


def stage_one_job(study: Study) -> Job:
    question, stage = study.question, study.stage_one
    names, limits = question.candidates, question.thresholds
    model = Model(question.base, also=names)
    entry = [stage.selected.index(name) + 1 if name in stage.selected else 0 for name in names]
    passes = [name in stage.screened for name in names]
    answer = call(
        "select_forwards",
        r("formula"),
        family_in_r(question.base),
        model.data(study.table),
        candidates=columns(names),
        keep=columns(question.keep),
        screen=limits.screen,
        collinearity=limits.collinearity,
        selection=limits.selection,
    )
    return Job(
        "stats",
        "Stage-one selection",
        model.formula(),
        answer,
        [
            expect("screened", [f"{name} passes the screens" for name in names], passes, "exact"),
            expect("entry", [f"step at which {name} enters" for name in names], entry, "exact"),
        ],
        headline=study.final is stage,
        cost=25,  # R refits for every candidate at every step.
    )


def data_of(comparison: Comparison, approach: Approach) -> Code:
    """Defines `made`: the data to which this approach fits its model, from the user's rows."""
    regression, fit = comparison.regression, approach.fit
    assert fit is not None
    filling, model = approach.filling, fit.model
    source = filling and filling.baseline and filling.baseline.source
    rows = Model(
        replace(regression, model=model), also=(source,) if isinstance(source, str) else ()
    ).data()
    lines = [r("made <- @rows", rows=rows)]
    if model:
        lines = [
            long_in_r(regression.design, regression.formula.measured),
            r("made <- all_visits(@rows, long)", rows=rows),
        ]
    if filling:
        lines.append(r("made <- @filled", filled=_filled(comparison, filling)))
    elif model and approach.key == "complete_cases":
        lines.append(r("made <- completers(made, @names, long)", names=columns(regression.columns)))
    return block(*lines)


def _filled(comparison: Comparison, filling: Filling) -> Code:
    regression, method = comparison.regression, filling.method
    given = r("made"), columns(filling.columns)
    kinds = regression.table.columns(filling.columns)
    discrete = columns(one.name for one in kinds if one.kind != "continuous")
    if method == "category":
        return call("with_missing_category", *given)
    if method in ("mean", "median"):
        return call("with_centre", *given, r(method), discrete=discrete)
    if method == "regression":
        return call(
            "with_predictions", *given, among=columns(regression.columns), discrete=discrete
        )
    if method == "locf":
        return call("with_last_observation", *given, r("long"))
    baseline = filling.baseline
    if baseline is None or baseline.source is None:
        return call("with_baseline", *given, r("long"))
    source = baseline.source
    value = r("made$@name", name=Name(source)) if isinstance(source, str) else source
    return call("with_baseline", *given, r("long"), column(baseline.outcome), baseline=value)
