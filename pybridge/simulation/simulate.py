"""pb.simulate: how each way of handling missing values does where the truth is known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, Notice, require_known, require_whole
from pybridge.formula.parameters import INTERCEPT
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit
from pybridge.models.repeated import MMRM, Repeated
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, open_workers, settle_seed, silent
from pybridge.results import recorded
from pybridge.simulation import demo
from pybridge.simulation.experiment import METHODS, SELECTING, Experiment, Outcome
from pybridge.simulation.result import Simulation, estimation_table, selection_table
from pybridge.text import listed
from pybridge.validation.bootstrap import resampled_rows

_USUAL = ("full_data", "complete_cases", "imputation")


@dataclass(frozen=True)
class _Design:
    description: str
    formula: str
    generate: Any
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
    """
    require_whole(replicates, "replicates", 2)
    if m is not None:
        require_whole(m, "m", 2)
    if data is None and not any((formula, model, family, event)):
        require_known(design or "demo", DESIGNS, "design")
        plan, notices = DESIGNS[design or "demo"], list[Notice]()
        example = plan.generate(0, complete=True)
        whole = fit(plan.formula, example, model=plan.model)
    elif data is not None and formula and not design:
        plan, whole, example, notices = _own_design(formula, data, model, family, event, auxiliary)
    else:
        raise DataError("Give a formula and complete data, or else a built-in design alone.")
    parsed, helpers = (
        whole.sample.regression.formula,
        as_names([*plan.auxiliary, *as_names(auxiliary)]),
    )
    chosen = as_names(methods) or list(plan.methods)
    for method in chosen:
        require_known(method, METHODS, "method")
    if SELECTING.keys() & chosen and (plan.model or parsed.nonlinear or parsed.offsets):
        raise DataError("The methods that select take plain columns, and independent rows.")
    asked = {"mechanism": mechanism, "rate": rate, "strength": strength, "depends_on": depends_on}
    deletion: dict[str, Any] | None = {
        key: value for key, value in asked.items() if value is not None
    }
    if deletion or as_names(columns) or not plan.deletion:
        names = as_names(columns) or ([] if parsed.pair else parsed.outcomes)
        deletion = _deletion(
            deletion or {}, names, parsed.columns + helpers, parsed.outcomes, plan.model
        )
    experiment = Experiment(
        plan.formula if data is not None else whole.formula,
        plan.model,
        whole.family,
        event,
        tuple(helpers),
        plan.generate,
        deletion or None,
        tuple(chosen),
        whole.terms,
        whole.references,
        m,
        settle_seed(seed),
    )
    experiment.data(0)  # A faulty way of deleting is refused at once.
    runs = []
    with open_workers(workers, scheduler) as pool:
        progress("Simulating", 0, replicates)
        for run in pool.map(experiment, range(replicates), processes=True):
            runs.append(run)
            progress("Simulating", len(runs), replicates)
    done = {k: [run[k] for run in runs if isinstance(run[k], Outcome)] for k in chosen}
    for method in chosen:
        if failures := Counter(run[method] for run in runs if isinstance(run[method], str)):
            fact = f"{METHODS[method]} failed in {failures.total():,} of {replicates:,} replicates."
            notices.append(
                Notice("replicates_failed", f"{fact} Most often: {failures.most_common(1)[0][0]}")
            )
    if not any(done.values()):
        raise ModelError(notices[-1].fact)
    truth = pd.Series({term: plan.truth.get(term, 0.0) for term in whole.terms})
    real = {
        label: whole.test(label).p_value <= 0.05
        if data is not None
        else bool(truth.iloc[span].any())
        for label, span in whole.groups.items()
        if SELECTING.keys() & chosen
    }
    return Simulation(
        formula=whole.formula,
        design=plan.description,
        deletion=_described(deletion) if deletion else plan.deletion,
        replicates=replicates,
        seed=experiment.seed,
        estimation=estimation_table(done, truth),  # type: ignore[arg-type]
        selection=selection_table(done, real),  # type: ignore[arg-type]
        experiment=experiment,
        event_statement=" ".join(notice.fact for notice in whole.regression.notices),
        notices=tuple(notices),
        **whole.origin,
    )


def _own_design(
    formula: str,
    data: pd.DataFrame,
    model: Repeated | None,
    family: str | None,
    event: object,
    auxiliary: Iterable[str],
) -> tuple[_Design, Fit, pd.DataFrame, list[Notice]]:
    whole, table = fit(formula, data, family=family, model=model, event=event), Table(data)
    names = as_names([*whole.sample.regression.columns, *as_names(auxiliary)])
    if incomplete := [column.name for column in table.columns(names) if column.missing_rows.size]:
        raise DataError(
            f"A simulation starts from complete data, but {listed(incomplete)} has missing values. "
            "Drop those rows, or use one completed data set."
        )
    design = whole.regression.design.on(table)
    if model:
        design.require_visits("Simulating dropout")
    id = design.id
    kept = as_names([*names, *design.columns])
    # A resample of a few rows must not be typed, or audited, differently from the whole.
    types = {c.name: c.kind for c in table.columns(names) if c.kind == "continuous"}
    known = replace(
        table.declarations, types=table.declarations.types | types, audited=tuple(names)
    )
    frame = known.attached_to(table.frame[kept].reset_index(drop=True))
    generate = partial(_resampled, frame, id, design.subject if id else None)
    methods = (*_USUAL[:2], *("gee", "likelihood") * bool(model), _USUAL[2])
    described = f"resamples of the data's {'subjects' if id else f'{len(data):,} rows'}"
    truth = whole.coefficients.to_dict()
    return (
        _Design(described, formula, generate, truth, methods, "", model),
        whole,
        frame,
        [*whole.notices],
    )


def _resampled(
    data: pd.DataFrame, id: str | None, subject: Array | None, seed: int, complete: bool
) -> pd.DataFrame:
    rows, owner = resampled_rows(len(data), subject, np.random.default_rng(seed))
    again = data.iloc[rows].reset_index(drop=True)
    return again.assign(**{id: owner}) if id else again


def _deletion(
    asked: dict[str, Any],
    columns: list[str],
    known: list[str],
    outcomes: list[str],
    model: Repeated | None,
) -> dict[str, Any]:
    found = {"columns": columns, "mechanism": "mar", "rate": 0.3, "strength": 1.0} | asked
    id, time = (model.id, model.time) if model else (None, None)
    others = [name for name in known if name not in [*columns, time]]
    if found["mechanism"] == "covariate":
        found.setdefault("depends_on", [name for name in others if name not in outcomes])
    elif found["mechanism"] == "mar" and not model:
        found.setdefault("depends_on", others)
    return found | {"id": id, "time": time}


def _described(deletion: dict[str, Any]) -> str:
    mechanism, names = deletion["mechanism"].lower(), listed(deletion["columns"], quote="")
    cause = {"mcar": "", "mar": "the previous visit", "mnar": "the missing value"}.get(mechanism)
    cause = listed(as_names(deletion.get("depends_on")), quote="") or cause
    lost = "subjects dropping out of" if deletion["id"] else "values deleted from"
    label = "covariate-dependent" if mechanism == "covariate" else mechanism.upper()
    odds = f", with log odds ratio {deletion['strength']:g} per SD of {cause}" * bool(cause)
    return f"{deletion['rate']:.0%} of {lost} {names} ({label}){odds}"
