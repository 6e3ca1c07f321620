"""The ways of handling missing values that apply to one model, each ready to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pybridge.comparison.baseline import Baseline, find_baseline
from pybridge.comparison.simple_methods import SIMPLE, fill_table
from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.imputation.impute import impute
from pybridge.models.fitting import fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Mixed, Repeated, require_visits
from pybridge.models.result import Fit
from pybridge.weighting.weighted_fit import ipw

VALID = "Valid under MAR"
_GEE = (
    "Valid under MCAR or covariate-dependent MCAR; biased if dropout depends on earlier outcomes."
)
_FIRST_VISIT = (
    "First visit carried forward",
    "Biased unless all return to their first value. If that visit is not the baseline, say what "
    "is with --baseline (baseline=): a column, or 0 for a change.",
)


@dataclass(frozen=True)
class Filling:
    """A simple method, and the columns that it fills."""

    method: str
    columns: list[str]
    baseline: Baseline | None = None


class Way(NamedTuple):
    title: str
    assumption: str
    run: Callable[[], Fit]
    filling: Filling | None = None


def panel_for(table: Table, regression: Regression, model: Repeated | None) -> Panel | None:
    if model is None:
        return None
    id, time = require_visits(model, "Comparing methods on long data")
    return Panel.of(table, id, time, table.names, regression.formula.measured)


def ways(
    formula: str,
    regression: Regression,
    table: Table,
    panel: Panel | None,
    model: Repeated | None,
    event: object,
    missing_model: str | None,
    baseline: object = None,
    **imputing: Any,
) -> Iterator[tuple[str, Way]]:
    names = regression.columns
    options: dict[str, Any] = {"family": regression.family, "event": event}
    run: Callable[..., Fit] = partial(fit, formula, **options)
    long = panel.table if panel else table
    frame = long.declarations.attached_to(long.frame.copy(deep=False))
    marginal = None
    job: Callable[[], Fit]

    def filled(filling: Filling) -> Fit:
        baselines = [filling.baseline] if filling.baseline else []
        data = fill_table(long, filling.method, filling.columns, None, panel, names, baselines)
        return run(data, model=model)

    def imputed() -> Fit:
        id, time = (panel.id, panel.time) if panel else (None, None)
        completed = impute(
            frame,
            formula=formula,
            family=regression.family,
            event=event,
            id=id,
            time=time,
            **imputing,
        )
        return run(completed, model=model)

    if panel:
        complete = long.complete_rows(names).reshape(panel.shape).all(axis=1)
        job = partial(run, frame[np.repeat(complete, len(panel.visits))], model=model)
        yield (
            "complete_cases",
            Way("Complete cases", "Valid under MCAR or covariate-dependent MCAR.", job),
        )
        marginal = model if isinstance(model, GEE) else GEE(panel.id, panel.time)
        yield "gee", Way("GEE on the observed visits", _GEE, partial(run, frame, model=marginal))
        if regression.family in ("gaussian", "binomial"):
            likelihood = Mixed(panel.id, panel.time) if isinstance(model, GEE) else model
            assumption = f"{VALID}, if the covariance is right."
            if regression.family == "binomial":
                assumption += " Its odds ratios are within a subject, so larger than GEE's."
            job = partial(run, frame, model=likelihood)
            yield "likelihood", Way("Likelihood on the observed visits", assumption, job)
    else:
        assumption = "Valid if being complete does not depend on the outcome."
        yield "complete_cases", Way("Complete cases", assumption, partial(run, frame))
    for method, targets in _simple_methods(long, regression, panel):
        title, assumption = SIMPLE[method]
        start = None
        if panel and method == "bocf":
            start = find_baseline(panel, regression.formula, baseline)
            title, assumption = (title, assumption) if start.evident else _FIRST_VISIT
        filling = Filling(method, targets, start)
        yield method, Way(title, assumption, partial(filled, filling), filling)
    if not long.complete_rows(names).all():
        assumption = f"{VALID}, if the imputation model is right."
        yield "imputation", Way("Multiple imputation", assumption, imputed)
        if regression.family != "cox":
            assumption = f"{VALID} and positivity, if the model of being observed is right."
            job = partial(
                ipw, formula, frame, missing_model=missing_model, model=marginal, **options
            )
            yield "weighting", Way("Inverse probability weighting", assumption, job)


def _simple_methods(
    table: Table, regression: Regression, panel: Panel | None
) -> Iterator[tuple[str, list[str]]]:
    incomplete = [
        column for column in table.columns(regression.columns) if column.missing_rows.size
    ]
    names = [
        c.name
        for c in incomplete
        if not (regression.formula.pair and c.name in regression.formula.outcomes)
    ]
    if factors := [
        c.name for c in incomplete if c.levels and c.name not in regression.formula.outcomes
    ]:
        yield "category", factors
    for method in (
        ("mean", "median", "regression", *("locf", "bocf") * bool(panel)) if names else ()
    ):
        yield method, names
