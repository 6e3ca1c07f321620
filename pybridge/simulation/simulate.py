"""pb.simulate: how each way of handling missing values does where the truth is known."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, Notice, require_known, require_whole
from pybridge.formula.parameters import INTERCEPT, Role
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import MMRM, Repeated
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, open_workers, settle_seed, silent
from pybridge.results import recorded
from pybridge.simulation import demo
from pybridge.simulation.experiment import METHODS, SELECTING, Experiment, Outcome
from pybridge.simulation.result import Simulation, estimation_table, selection_table
from pybridge.text import listed
from pybridge.validation.bootstrap import resampled_rows
from pybridge.validation.replicates import commonest, run_replicates, tally

_USUAL = ("full_data", "complete_cases", "imputation")
_USUAL_FOR_VISITS = ("full_data", "complete_cases", "gee", "likelihood", "imputation")
_USUAL_DELETION: dict[str, Any] = {"mechanism": "mar", "rate": 0.3, "strength": 1.0}
_TRUE_FACTOR = 0.05  # the p-value in the user's data up to which a term counts as one


@dataclass(frozen=True)
class _Design:
    description: str
    formula: str
    generate: Callable[..., pd.DataFrame]
    truth: dict[str, float]
    """Terms that are not listed have no effect."""
    methods: tuple[str, ...]
    deletion: str
    model: Repeated | None = None
    auxiliary: tuple[str, ...] = ()


DESIGNS = {
    "demo": _Design(
        "300 synthetic ICU patients",
        "delirium ~ . - apache",
        demo.demo_cohort,
        demo.TRUE_EFFECTS | {INTERCEPT: demo.TRUE_INTERCEPT},
        (*_USUAL, *SELECTING),
        "the outcome deleted for 90 of those with above-average APACHE II (MAR)",
        auxiliary=("apache",),
    ),
    "trial": _Design(
        "a synthetic trial of 300 subjects and four visits",
        "score ~ arm * visit",
        demo.demo_trial,
        demo.TRIAL_EFFECTS,
        ("full_data", "complete_cases", "locf", "gee", "likelihood", "imputation", "weighting"),
        "dropout that depends on the previous score (MAR)",
        MMRM("id", "visit"),
    ),
}


@recorded
def simulate(
    formula: str | None = None,
    data: pd.DataFrame | None = None,
    *,
    design: str | None = None,
    methods: Iterable[str] = (),
    replicates: int = 200,
    columns: Iterable[str] = (),
    mechanism: str | None = None,
    rate: float | None = None,
    strength: float | None = None,
    depends_on: Iterable[str] | None = None,
    auxiliary: Iterable[str] = (),
    family: str | None = None,
    model: Repeated | None = None,
    event: object = None,
    m: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Bias, coverage, power and selection rates, with Monte Carlo errors (Morris et al., 2019).

    Give a formula and complete data, or a built-in `design`: "demo" (the default) or "trial".
    Your data stand for the population: their fit is the truth, and each replicate resamples their
    rows or subjects. A design deletes in its own way unless you say how.
    methods: full_data, complete_cases, imputation, weighting, gee, likelihood, or one of `fill`.
        full_data_selection, stage_one, stage_two and two_stage select among the formula's terms.
    columns, mechanism, rate, strength, depends_on: as in `ampute`. By default from the outcome.

    >>> data = pb.demo_cohort(complete=True)
    >>> pb.simulate("apache ~ male", data, replicates=2, m=2, seed=1, workers=1).deletion
    '30% of values deleted from apache (MAR), with log odds ratio 1 per SD of male'
    """
    require_whole(replicates, "replicates", 2)
    if m is not None:
        require_whole(m, "m", 2)
    auxiliary = as_names(auxiliary)
    columns = as_names(columns)
    if data is None and not any((formula, model, family, event)):
        require_known(design or "demo", DESIGNS, "design")
        plan = DESIGNS[design or "demo"]
        whole = fit(plan.formula, plan.generate(0, complete=True), model=plan.model)
        plan = replace(plan, formula=whole.formula)
        notices: list[Notice] = []
    elif data is not None and formula and not design:
        whole = fit(formula, data, family=family, model=model, event=event)
        plan = _own_design(formula, whole, Table(data), auxiliary)
        notices = list(whole.notices)
    else:
        raise DataError("Give a formula and complete data, or else a built-in design alone.")
    parsed = whole.regression.formula
    auxiliary = as_names([*plan.auxiliary, *auxiliary])
    chosen = as_names(methods) or list(plan.methods)
    for method in chosen:
        require_known(method, METHODS, "method")
    selects = any(method in SELECTING for method in chosen)
    if selects and (plan.model or parsed.nonlinear or parsed.offsets):
        raise DataError("The methods that select take plain columns, and independent rows.")
    asked = {"mechanism": mechanism, "rate": rate, "strength": strength, "depends_on": depends_on}
    deletion = {key: value for key, value in asked.items() if value is not None}
    if deletion or columns or not plan.deletion:
        deletion = _deletion(deletion, columns, whole.regression, auxiliary)
    experiment = Experiment(
        formula=plan.formula,
        model=plan.model,
        family=whole.family,
        event=event,
        auxiliary=tuple(auxiliary),
        generate=plan.generate,
        deletion=deletion or None,
        methods=tuple(chosen),
        terms=whole.terms,
        references=whole.references,
        m=m,
        seed=settle_seed(seed),
    )
    experiment.data(0)  # A faulty way of deleting is refused at once.
    with open_workers(workers, scheduler) as pool:
        runs = run_replicates("Simulating", experiment, replicates, pool, progress)
    done: dict[str, list[Outcome]] = {}
    for method in chosen:
        done[method], failures = tally(run[method] for run in runs)
        if failures:
            fact = f"{METHODS[method]} failed in {failures.total():,} of {replicates:,} replicates."
            notices.append(Notice("replicates_failed", f"{fact} {commonest(failures)}"))
    if not any(done.values()):
        raise ModelError(notices[-1].fact)
    truth = pd.Series({term: plan.truth.get(term, 0.0) for term in whole.terms})
    factors = {label for label, span in whole.groups.items() if truth.iloc[span].any()}
    if selects and data is not None:
        factors = {label for label in whole.groups if whole.test(label).p_value <= _TRUE_FACTOR}
    return Simulation(
        formula=whole.formula,
        design=plan.description,
        deletion=_described(deletion) if deletion else plan.deletion,
        replicates=replicates,
        seed=experiment.seed,
        estimation=estimation_table(done, truth),
        selection=selection_table(done, factors),
        experiment=experiment,
        intercepts=tuple(p.name for p in whole.parameters if p.role is Role.INTERCEPT),
        event_statement=" ".join(notice.fact for notice in whole.regression.notices),
        notices=tuple(notices),
        **whole.origin,
    )


def _own_design(formula: str, whole: Fit, table: Table, auxiliary: list[str]) -> _Design:
    names = as_names([*whole.regression.columns, *auxiliary])
    if incomplete := [column.name for column in table.columns(names) if column.missing_rows.size]:
        raise DataError(
            f"A simulation starts from complete data, but {listed(incomplete)} has missing values. "
            "Drop those rows, or use one completed data set."
        )
    design = whole.regression.design.on(table)
    if whole.model:
        design.require_visits("Simulating dropout")
    # A resample of a few rows must not be typed, or audited, differently from the whole.
    types = {c.name: c.kind for c in table.columns(names) if c.kind == "continuous"}
    known = table.declarations
    known = replace(known, types=known.types | types, audited=tuple(names))
    kept = table.frame[as_names([*names, *design.columns])]
    frame = known.attached_to(kept.reset_index(drop=True))
    generate = partial(_resampled, frame, design.id, design.subject if design.id else None)
    units = "subjects" if design.id else f"{table.rows:,} rows"
    methods = _USUAL_FOR_VISITS if whole.model else _USUAL
    truth = whole.coefficients.to_dict()
    description = f"resamples of the data's {units}"
    return _Design(description, formula, generate, truth, methods, "", whole.model)


def _resampled(
    data: pd.DataFrame, id: str | None, subject: Array | None, seed: int, complete: bool
) -> pd.DataFrame:
    rows, owner = resampled_rows(len(data), subject, np.random.default_rng(seed))
    again = data.iloc[rows].reset_index(drop=True)
    return again.assign(**{id: owner}) if id else again


def _deletion(
    asked: dict[str, Any], columns: list[str], regression: Regression, auxiliary: list[str]
) -> dict[str, Any]:
    """The arguments of `ampute`."""
    formula = regression.formula
    design = regression.design
    if not columns and not formula.pair:
        columns = formula.outcomes
    found = {"columns": columns, "id": design.id, "time": design.time} | _USUAL_DELETION | asked
    others = [name for name in formula.columns + auxiliary if name not in [*columns, design.time]]
    if found["mechanism"] == "covariate":
        found.setdefault("depends_on", [name for name in others if name not in formula.outcomes])
    elif found["mechanism"] == "mar" and not design.id:
        found.setdefault("depends_on", others)
    return found


def _described(deletion: dict[str, Any]) -> str:
    mechanism = deletion["mechanism"].lower()
    cause = {"mar": "the previous visit", "mnar": "the missing value"}.get(mechanism)
    cause = listed(as_names(deletion.get("depends_on")), quote="") or cause
    lost = "subjects dropping out of" if deletion["id"] else "values deleted from"
    label = "covariate-dependent" if mechanism == "covariate" else mechanism.upper()
    odds = f", with log odds ratio {deletion['strength']:g} per SD of {cause}" if cause else ""
    names = listed(deletion["columns"], quote="")
    return f"{deletion['rate']:.0%} of {lost} {names} ({label}){odds}"
