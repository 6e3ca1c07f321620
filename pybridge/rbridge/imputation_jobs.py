"""The R check of imputations: mice's own, compared within Monte Carlo error."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pybridge.data.formula import Formula, parse_formula
from pybridge.data.panel import Panel
from pybridge.data.syntax import Name
from pybridge.data.table import Table
from pybridge.errors import PybridgeError
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.longitudinal import at_visit, baseline_parts
from pybridge.imputation.plan import COMPUTED, ColumnPlan
from pybridge.imputation.substantive import HAZARD
from pybridge.models.regression import Regression
from pybridge.models.result import Fit
from pybridge.numerics.linalg import Array
from pybridge.rbridge.code import Code, Data, block, call, columns, r
from pybridge.rbridge.figures import estimable, monte_carlo
from pybridge.rbridge.jobs import Job
from pybridge.rbridge.model_code import Model, long_in_r, one_sided, response_in_r

_TITLE = "its own imputations"
_MICE_M, _MICE_SWEEPS = 10, 10  # at most: mice is slow, and the tolerance allows for its m
_MICE_CELLS = 300_000
_IN_MICE = {name: name for name in ("pmm", "norm", "logreg", "polyreg", "polr", "cart")}
_IN_MICE["mvn"] = "norm"
_AUGMENTATION = (
    "mice's pseudo-observations flatten the models of categorical columns with strong predictors. "
    "With a hundredth of their weight, mice agrees with us."
)
_NOT_COVERED = (
    "The check covers mice's own methods, without bounds, conditions, derived columns or "
    "compatible imputation."
)


class _NotCovered(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class _Rerun:
    """How mice makes the same imputations. `observed` is R's data, row for row as `table`."""

    table: Table
    setup: Code
    function: str
    arguments: tuple[object, ...]
    options: dict[str, object]
    methods: dict[str, str]
    visit: Array | None = None
    visits: tuple[str, ...] = ()


def imputation_jobs(imputed: Imputations, fit: Fit | None = None) -> Iterator[Job]:
    """With a `fit` to them, R fits that model to its own imputations too."""
    model = Model.of(fit) if fit and fit.slopes else None
    try:
        steps = _steps(imputed)
        rerun = (_long if imputed.plan.subject else _wide)(imputed, steps, model)
    except _NotCovered as reason:
        yield Job("mice", _TITLE, why_not=str(reason))
        return
    m = min(imputed.m, _MICE_M)
    labels, ours, figures = _means(imputed, rerun)
    setup = block(rerun.setup, call("set.seed", (imputed.seed or 0) % 2**31))
    if fit and fit.sample and model and _can_be_refitted(imputed, fit, rerun):
        known = estimable(fit)
        labels += [f"estimate of {term}" for term in np.array(fit.terms)[known]]
        ours = np.hstack([ours, fit.estimates[:, known]])
        setup = block(setup, model.definitions(), model.prepared(fit.sample)[0])
        figures = r("c(@figures, analyse(prepared(set))$estimate)", figures=figures)

    def answer(light: bool | None = None) -> Code:
        sweeps = min(imputed.iterations or 1, _MICE_SWEEPS)
        methods = list(rerun.methods.values())
        options = rerun.options | {"by": columns(imputed.plan.by) if imputed.plan.by else None}
        own = call(
            rerun.function,
            *rerun.arguments,
            columns(rerun.methods),
            methods,
            m=m,
            sweeps=sweeps,
            **options,
            light=light,
        )
        return r(
            "monte_carlo(lapply(@own, function(set) {\n  @figures\n}))", own=own, figures=figures
        )

    categorical = {"logreg", "polyreg", "polr"} & set(rerun.methods.values())
    yield Job(
        "mice",
        _TITLE,
        setup,
        answer(),
        [monte_carlo(labels, ours, m)],
        fault=_AUGMENTATION if categorical else "",
        without_fault=answer(light=True),
    )


def _steps(imputed: Imputations) -> list[ColumnPlan]:
    plan = imputed.plan
    steps = [step for step in plan.steps if step.method != "derived"]
    if not steps or imputed.m < 2:
        raise _NotCovered("There are no imputations to compare.")
    if plan.imported:
        raise _NotCovered("Imputations made by another program have no known model.")
    passive = any(step.detail.startswith(COMPUTED) for step in plan.steps)
    if passive or any(step.detail or step.method not in _IN_MICE for step in steps):
        raise _NotCovered(_NOT_COVERED)
    if imputed.table.rows * len(plan.columns) > _MICE_CELLS:
        raise _NotCovered(f"mice would take too long beyond {_MICE_CELLS:,} cells.")
    return steps


def _formula(imputed: Imputations) -> Formula | None:
    try:
        return parse_formula(imputed.plan.formula, imputed.table) if imputed.plan.formula else None
    except PybridgeError:
        raise _NotCovered("The formula of these imputations cannot be read again.") from None


def _wide(imputed: Imputations, steps: list[ColumnPlan], model: Model | None) -> _Rerun:
    table = imputed.modelled or imputed.table
    if not imputed.modelled and len(steps) < len(imputed.plan.steps):
        raise _NotCovered("Saved imputations do not record the cells that followed exactly.")
    named = (name for step in steps for name in (step.column, *step.predictors))
    used = list(dict.fromkeys(named))
    if not set(used) <= {*table.names, HAZARD}:
        raise _NotCovered(_NOT_COVERED)
    hazard, wanted = None, [*used, *imputed.plan.by, *(model.data().columns if model else ())]
    if HAZARD in used and (formula := _formula(imputed)):
        outcome = response_in_r(Regression.parse(formula, imputed.table))
        text = "library(survival)\nobserved$.hazard <- cumulative_hazard(with(observed, @outcome))"
        hazard, wanted = r(text, outcome=outcome), wanted + formula.outcomes

    def listed(names: list[str] | tuple[str, ...]) -> Code:
        return call("columns", *(r(".hazard") if name == HAZARD else Name(name) for name in names))

    sent = tuple(name for name in dict.fromkeys(wanted) if name != HAZARD)
    every = all({step.column, *step.predictors} == set(used) for step in steps)
    predictors = None if every else call("list", *(listed(step.predictors) for step in steps))
    return _Rerun(
        table,
        block(r("observed <- @data", data=Data(table, sent)), hazard),
        "impute_by_mice",
        (r("observed"), listed(used)),
        {"predictors": predictors},
        {step.column: _IN_MICE[step.method] for step in steps},
    )


def _long(imputed: Imputations, steps: list[ColumnPlan], model: Model | None) -> _Rerun:
    plan, table, formula = imputed.plan, imputed.table, _formula(imputed)
    assert plan.subject is not None
    *names, time = plan.columns
    measured = formula.measured if formula else []
    panel = Panel.of(table, plan.subject, time, plan.columns, measured)
    owner = {at_visit(name, time, visit): name for name in names for visit in panel.visits}
    methods = {owner.get(step.column, step.column): _IN_MICE[step.method] for step in steps}
    derived = {owner.get(s.column, s.column) for s in plan.steps if s.method == "derived"}
    patterns = {table[name].holes.tobytes() for name in derived | set(methods)}
    if any(step.left_out for step in steps) or (derived and len(patterns) > 1):
        raise _NotCovered("For long data the check covers models with every predictor.")
    parts = baseline_parts(formula, panel).values() if formula else ()
    extra = Formula((), tuple(dict.fromkeys(parts)))
    used = [name for name in names if name not in derived and name not in plan.by]
    wanted = [*plan.columns, *plan.by, *(model.data().columns if model else ())]
    data = Data(table, tuple(dict.fromkeys(wanted)), plan.subject)
    return _Rerun(
        table,
        block(r("observed <- @data", data=data), long_in_r(table, plan.subject, time, measured)),
        "impute_long_by_mice",
        (r("observed, long"), columns(used)),
        {"extra": one_sided(extra, data) if extra.nonlinear else None},
        methods,
        panel.visit,
        tuple(f" at {time} {visit}" for visit in panel.visits),
    )


def _means(imputed: Imputations, rerun: _Rerun) -> tuple[list[str], Array, Code]:
    """The mean imputed value of each column and visit: labels, our draws, and R's code."""
    table = rerun.table
    continuous = [name for name in rerun.methods if table[name].kind == "continuous"]
    discrete = [name for name in rerun.methods if name not in continuous]
    labels, draws = [], []
    for column in table.columns([*continuous, *discrete]):
        holes = imputed.table[column.name].holes
        cells, what = imputed.cells[column.name], f"mean of imputed {column.name}"
        wanted = column.missing[holes] & ~imputed.empty[holes] & ~np.isnan(cells[0])
        if column.name in discrete:
            mode = column.support[
                np.unique(column.values[~column.missing], return_counts=True)[1].argmax()
            ]
            cells, what = cells == mode, f"share of imputed {column.name} = {column.word(mode)}"
        visit = np.zeros(len(holes), int) if rerun.visit is None else rerun.visit[holes]
        for j in np.unique(visit[wanted]):
            labels.append(what + (rerun.visits[j] if rerun.visits else ""))
            draws.append(cells[:, wanted & (visit == j)].mean(axis=1))
    group = r("set$.visit") if rerun.visits else None
    code = call(
        "imputed_means", r("set, observed"), columns(continuous), columns(discrete), group=group
    )
    return labels, np.array(draws).T, code


def _can_be_refitted(imputed: Imputations, fit: Fit, rerun: _Rerun) -> bool:
    assert fit.sample is not None
    filled = {name for name in fit.sample.regression.columns if name in imputed.cells}
    return filled <= set(rerun.methods) and not fit.firth and not Model.of(fit).why_not
