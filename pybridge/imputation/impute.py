"""pb.impute: from the data and the options to imputations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, distinct, require_whole
from pybridge.families import family_named
from pybridge.formula.events import with_event
from pybridge.formula.expression import Expression
from pybridge.formula.formula import parse_formula
from pybridge.imputation.diagnostics import unmixed_notices
from pybridge.imputation.engine.chains import State, Streams
from pybridge.imputation.engine.visit import Draw
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.model.specification import Options, Specification
from pybridge.imputation.plan import ColumnPlan, Omission, Plan
from pybridge.imputation.repeated.by_subject import impute_by_subject
from pybridge.imputation.sampling.batch import ROUND, Batch, run_chains
from pybridge.imputation.sampling.completion import fill_empty_rows, gather
from pybridge.imputation.sampling.sampler import Sampler
from pybridge.limits import require_room
from pybridge.numerics.linalg import Array
from pybridge.parallel import (
    ALONE,
    Progress,
    Workers,
    batches,
    open_workers,
    settle_seed,
    silent,
)
from pybridge.results import recorded
from pybridge.text import counted, listed

_BATCH_CELLS = 4_000_000  # in a batch's designs: long calls leave the GIL to the other threads


@recorded
def impute(
    data: pd.DataFrame,
    *,
    m: int = 20,
    iterations: int | None = None,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    formula: str | None = None,
    family: str | None = None,
    event: object = None,
    method: str | Draw | Mapping[str, str | Draw] | None = None,
    predictors: str | Mapping[str, str | Sequence[str]] | None = None,
    bounds: Mapping[str, tuple[float | str | None, float | str | None]] | None = None,
    applies: Mapping[str, str] | None = None,
    otherwise: Mapping[str, Any] | None = None,
    derived: Mapping[str, str] | None = None,
    by: str | Iterable[str] = (),
    id: str | None = None,
    time: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Imputations:
    """Multiple imputation by chained equations (van Buuren, 2018), as mice::mice.

    iterations: sweeps of each chain. By default 10, and up to 50 if the chains have not mixed.
    formula, family, event: the analysis to come, as for `fit`. Its columns are always used, and
        the imputations are compatible with it if it is a linear, logistic, Poisson or Cox model.
    method: one name or function, or {column: either}. lrd, logreg, polyreg and polr are the
        defaults; there are also pmm, norm, negbin, tobit, cart, and mvn for the joint normal model.
    predictors: "auto" to choose by correlation, or {column: a list or "auto"}. By default, all.
    bounds: {column: (lowest, highest)}, each a number, a column, or None for an open end.
        {"conc": (0, "lod")} says that missing values lie below their row's detection limit.
    applies: {column: condition}, as in {"packs": "smoker == 1"}. Where the condition fails the
        cell gets its value in `otherwise`, or the one value found in such rows, or stays empty.
    derived: {column: expression}, as in {"bmi": "weight / (height / 100)^2"}.
    by: complete columns within whose groups to impute separately, such as the trial arm.
    id, time: for long data. Each visit is then imputed from the subject's other visits, and the
        result has a row for every subject and planned visit, sorted by both.
    seed, workers: the result depends on the seed, never on the number of workers.
    scheduler: the address of a Dask cluster on which to run the chains.

    >>> imputed = pb.impute(pb.demo_cohort(), m=5, seed=1)
    >>> int(imputed.complete(0)["delirium"].isna().sum())
    0
    """
    table = Table(data, id)
    for name, text in (derived or {}).items():
        if name not in table.names or table[name].kind in ("empty", "sparse"):
            values = Expression.parse(text, table).values(table.observed)[0]
            table = Table(table.declarations.attached_to(table.frame.assign(**{name: values})))
    open_ended = {
        name: text for name, text in (derived or {}).items() if table[name].missing_rows.size
    }
    parsed = parse_formula(formula, table, definitions=open_ended) if formula else None
    parsed = parsed and with_event(parsed, table, event)
    if family is not None and parsed is None:
        raise DataError("A family describes the analysis, so it needs the formula too.")
    options = Options(
        columns=columns,
        exclude=exclude,
        method=method,
        predictors=predictors,
        bounds=bounds or {},
        applies=applies or {},
        otherwise=otherwise or {},
        derived=derived or {},
        by=by,
        formula=parsed,
        family=None if family is None else family_named(family),
    )
    design = StudyDesign.of(table, id, time)
    with open_workers(workers, scheduler) as pool:
        return _impute(design, options, m, iterations, settle_seed(seed), pool, progress)


def impute_afresh(
    design: StudyDesign,
    options: Options,
    m: int,
    iterations: int | None,
    seed: int | None,
    workers: int | None,
    progress: Progress = silent,
) -> Imputations:
    """Just as `impute` would from the table's data, whichever columns have been typed since."""
    data = design.table.declarations.attached_to(design.table.frame.copy(deep=False))
    design = design.on(Table(data, design.id))
    design.require_independent()
    with open_workers(workers) as pool:
        imputed = _impute(design, options, m, iterations, settle_seed(seed), pool, progress)
    return replace(imputed, table=imputed.table.disclosed())


def _impute(design: StudyDesign, options: Options, *settings: Any) -> Imputations:
    """`settings` are those of `impute_table`, from m on."""
    if design.id:
        return impute_by_subject(
            design, options, lambda wide, own: impute_table(wide, own, *settings)
        )
    return impute_table(design.table, options, *settings)


def impute_table(
    table: Table,
    options: Options,
    m: int,
    iterations: int | None,
    seed: int,
    workers: Workers = ALONE,
    progress: Progress = silent,
) -> Imputations:
    require_whole(m, "m", 1)
    if iterations is not None:
        require_whole(iterations, "iterations", 1)
    spec = Specification(table, options)
    _require_room(spec, m, workers.count)
    empty = table.empty_rows(spec.known) & (not spec.censored)
    groups = [
        (rows, Sampler(spec, part, rows, label)) for rows, part, label in _groups(spec, ~empty)
    ]
    seeds = np.random.SeedSequence(seed).spawn(m)
    work = [
        Batch(sampler, rows, draws, State(Streams([seeds[i].spawn(1)[0] for i in draws])))
        for rows, sampler in groups
        for draws in batches(m, min(25, _BATCH_CELLS // (sampler.layout.width * len(rows))))
        if sampler.targets
    ]
    plan = _plan(spec, [sampler for _, sampler in groups])
    slow = plan.learns_from_imputed
    traces, sweeps = run_chains(spec, work, m, iterations, slow, workers, progress)
    random = np.random.default_rng(seed)
    cells = gather(table, spec, work, m, random)
    fill_empty_rows(table, cells, empty, random)
    notices = [*spec.notices, *_plan_notices(plan)]
    notices += unmixed_notices(traces, slow) or _extension_notices(sweeps, iterations)
    if empty.any():
        fact = (
            f"{counted(int(empty.sum()), 'row')} with no observed value got a copy of another "
            "row, and will be left out of pooled fits."
        )
        notices.append(Notice("empty_rows_copied", fact))
    return Imputations(
        table=table,
        m=m,
        cells=cells,
        plan=plan,
        traces=traces,
        iterations=sweeps,
        seed=seed,
        modelled=spec.table,
        notices=distinct(notices),
        **table.origin,
    )


def _require_room(spec: Specification, m: int, workers: int) -> None:
    columns = spec.table.columns(spec.names)
    rows = spec.table.rows
    width, missing_rows = sum(c.width for c in columns), sum(len(c.missing_rows) for c in columns)
    needed = 8 * (
        m * (missing_rows + 200 * len(columns)) + 1.5 * min(workers, m) * width * (rows + 2 * width)
    )
    job = f"Imputing {rows:,} rows by {len(columns):,} columns {m:,} times"
    require_room(
        job, needed, "Lower m or the workers, or name fewer columns.", cells=rows * len(columns) * m
    )


def _groups(spec: Specification, used: Array) -> list[tuple[Array, Table, str]]:
    table = spec.table
    if not spec.by:
        rows = np.flatnonzero(used)
        return [(rows, table if used.all() else table.take(rows), "")]
    for column in table.columns(spec.by):
        if column.missing[used].any():
            raise DataError(f"'{column.name}' has missing values, so it cannot define groups.")
    keys = np.stack([table[name].values for name in spec.by], axis=1)
    groups = []
    for key in np.unique(keys[used], axis=0):
        rows = np.flatnonzero((keys == key).all(axis=1))
        label = " and ".join(
            f"{name} is {spell(table.frame[name].iloc[rows[0]])}" for name in spec.by
        )
        if len(rows) < 5:
            raise DataError(
                f"The group where {label} has {counted(len(rows), 'row')}: too few to impute "
                "within."
            )
        groups.append((rows, table.take(rows), f" where {label}"))
    return groups


def _plan(spec: Specification, samplers: list[Sampler]) -> Plan:
    """Across groups, a column counts as a predictor only if it is one in every group."""
    steps: dict[str, ColumnPlan] = {}
    for step in (step for sampler in samplers for step in sampler.plans):
        left_out = steps.get(step.column, step).left_out | step.left_out
        kept = tuple(name for name in step.predictors if name not in left_out)
        steps[step.column] = replace(step, predictors=kept, left_out=left_out)
    derived = map(spec.derived_plan, spec.derivations)
    formula = str(spec.options.formula) if spec.formula else None
    return Plan(
        (*steps.values(), *derived),
        tuple(spec.known),
        spec.unused,
        tuple(spec.by),
        formula,
        tuple(spec.respected.values()),
        spec.survival,
        model=spec.substantive.model if spec.substantive else None,
    )


def _plan_notices(plan: Plan) -> list[Notice]:
    crowded = tuple(s.column for s in plan.steps if Omission.CROWDED in s.left_out.values())
    fact = (
        "Too few rows for every predictor, so a reduced model of the most telling ones "
        f"imputes {listed(crowded)}."
    )
    remedy = "The plan lists them; give the analysis formula to keep its columns in."
    return [Notice("reduced_model", fact, remedy, crowded)] if crowded else []


def _extension_notices(sweeps: int, asked: int | None) -> list[Notice]:
    if asked is None and sweeps > ROUND:
        return [
            Notice(
                "more_sweeps",
                f"The chains had not mixed after {ROUND} sweeps, so they ran on to {sweeps}.",
            )
        ]
    return []
