"""The R check of imputations: R's own, compared within Monte Carlo error.

mice makes them if it has every method. Otherwise r_scripts/chained.R does.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import PybridgeError
from pybridge.formula.formula import Formula, parse_formula
from pybridge.formula.syntax import Name, Node
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.methods import METHODS
from pybridge.imputation.methods.logreg import LOGREG
from pybridge.imputation.methods.method import Method
from pybridge.imputation.methods.polr import POLR
from pybridge.imputation.methods.polyreg import POLYREG
from pybridge.imputation.model.substantive import HAZARD, as_survival
from pybridge.imputation.plan import DERIVED, ColumnPlan, Omission
from pybridge.imputation.repeated.by_subject import baseline_parts
from pybridge.models.fit import Fit
from pybridge.models.regression import Regression
from pybridge.numerics.families import POISSON
from pybridge.numerics.linalg import Array
from pybridge.rbridge.checks.figures import monte_carlo
from pybridge.rbridge.code import Code, Data, block, call, columns, r
from pybridge.rbridge.jobs import Job
from pybridge.rbridge.model_code import Model, long_in_r, one_sided, response_in_r, two_sided

_TITLE = "its own imputations"
_M, _SWEEPS = 10, 10  # at most: R is slow, and the tolerance allows for its m
MAX_IMPUTED_CELLS = 300_000
_AUGMENTATION = (
    "mice's pseudo-observations flatten the models of categorical columns with strong predictors. "
    "With a hundredth of their weight, mice agrees with us."
)
_NOT_COVERED = (
    "The check does not cover bounds, censored values, conditions, derived columns or a method "
    "of your own."
)


class _NotCovered(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class _Rerun:
    """How R makes the same imputations. `observed` is R's data, row for row as `table`."""

    table: Table
    setup: Code
    arguments: tuple[object, ...]
    options: dict[str, object]
    methods: dict[str, Method]
    visit: Array | None = None
    visits: tuple[str, ...] = ()

    @property
    def by_mice(self) -> bool:
        return all(one.in_mice for one in self.methods.values()) and not self.options.get(
            "analysis"
        )

    def call(self, **options: object) -> Code:
        function = "impute_by_mice" if self.by_mice else "impute_by_chains"
        arguments = (
            *self.arguments,
            columns(self.methods),
            [one.in_r for one in self.methods.values()],
        )
        if self.visits:
            function, arguments = "impute_long", (r(function), *arguments)
        return call(function, *arguments, **options, **self.options)


def imputation_jobs(imputed: Imputations, fit: Fit | None = None) -> Iterator[Job]:
    """With a `fit` to them, R fits that model to its own imputations too."""
    model = Model.of(fit) if fit and fit.slopes else None
    try:
        steps = _steps(imputed)
        rerun = (_long if imputed.plan.subject else _wide)(imputed, steps, model)
    except _NotCovered as reason:
        yield Job("mice", _TITLE, why_not=str(reason))
        return
    m = min(imputed.m, _M)
    labels, ours, figures = _means(imputed, rerun)
    setup = block(rerun.setup, call("set.seed", (imputed.seed or 0) % 2**31))
    if fit and model and _can_be_refitted(imputed, fit, rerun):
        known = fit.estimable
        labels += [f"estimate of {term}" for term in np.array(fit.terms)[known]]
        ours = np.hstack([ours, fit.estimates[:, known]])
        setup = block(setup, model.definitions(), model.prepared(fit.sample)[0])
        figures = r("c(@figures, analyse(prepared(set))$estimate)", figures=figures)

    def answer(light: bool | None = None) -> Code:
        by = columns(imputed.plan.by) if imputed.plan.by else None
        own = rerun.call(m=m, sweeps=_sweeps(imputed), by=by, light=light)
        return r(
            "monte_carlo(lapply(@own, function(set) {\n  @figures\n}))", own=own, figures=figures
        )

    job = Job("mice", _TITLE, setup, answer(), [monte_carlo(labels, ours, m)])
    if not rerun.by_mice:
        job = replace(job, reference="base")
    elif {LOGREG, POLYREG, POLR} & set(rerun.methods.values()):
        job = replace(job, fault=_AUGMENTATION, without_fault=answer(light=True))
    yield job


def cells_of(imputed: Imputations) -> int:
    return imputed.table.rows * len(imputed.plan.columns)


def _sweeps(imputed: Imputations) -> int:
    """As many as ours, since chains that needed more may still drift; for large data, fewer."""
    affordable = max(_SWEEPS, _SWEEPS * MAX_IMPUTED_CELLS // (10 * cells_of(imputed)))
    return min(imputed.iterations or 1, affordable)


def _steps(imputed: Imputations) -> list[ColumnPlan]:
    plan = imputed.plan
    steps = [step for step in plan.steps if step.method != DERIVED]
    if not steps or imputed.m < 2:
        raise _NotCovered("There are no imputations to compare.")
    if plan.imported:
        raise _NotCovered("Imputations made by another program have no known model.")
    known = all(step.method in METHODS and METHODS[step.method].in_r for step in steps)
    reasons = {why for step in steps for why in step.left_out.values()}
    banded = reasons & {Omission.DERIVED, Omission.BANDED}
    if (
        not known
        or banded
        or any(s.definition for s in plan.steps)
        or any(s.restricted for s in steps)
    ):
        raise _NotCovered(_NOT_COVERED)
    if cells_of(imputed) > MAX_IMPUTED_CELLS:
        raise _NotCovered(f"R would take too long beyond {MAX_IMPUTED_CELLS:,} cells.")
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
    hazard = None
    wanted = [*used, *imputed.plan.by, *(model.data().columns if model else ())]
    formula = _formula(imputed) if HAZARD in used or imputed.plan.model else None
    if formula and imputed.plan.model == "Cox":
        formula = as_survival(formula, POISSON, imputed.table) or formula
    if formula:
        wanted += formula.columns
        hazard = hazard_in_r(formula, imputed.table) if formula.pair == "Surv" else None

    def listed(names: list[str] | tuple[str, ...]) -> Code:
        return call("columns", *(r(".hazard") if name == HAZARD else Name(name) for name in names))

    sent = tuple(name for name in dict.fromkeys(wanted) if name != HAZARD)
    every = all({step.column, *step.predictors} == set(used) for step in steps)
    predictors = None if every else call("list", *(listed(step.predictors) for step in steps))
    return _Rerun(
        table,
        block(r("observed <- @data", data=Data(table, sent)), hazard),
        (r("observed"), listed(used)),
        {"predictors": predictors} | (_analysis(imputed, steps, formula) if formula else {}),
        {step.column: METHODS[step.method] for step in steps},
    )


def hazard_in_r(formula: Formula, table: Table) -> Code:
    text = "library(survival)\nobserved$.hazard <- cumulative_hazard(with(observed, @outcome))"
    return r(text, outcome=response_in_r(Regression.parse(formula, StudyDesign(table))))


def _analysis(imputed: Imputations, steps: list[ColumnPlan], formula: Formula) -> dict[str, object]:
    """The analysis model, where it has a part in the imputations. A responder's is its score's."""
    kind = imputed.plan.model
    response = formula.response[-1]
    compatible = [step.column for step in steps if step.compatible]
    beyond_mice = not all(METHODS[step.method].in_mice for step in steps)
    if not kind or not (compatible or beyond_mice or formula.nonlinear or formula.offsets):
        return {}
    left: Node = Name(response.columns[0])
    if kind == "Cox":
        left = response_in_r(Regression.parse(formula, StudyDesign(imputed.table)))
    elif kind == "linear" and not (response.has_steps or response.levels):
        left = response.tree
    written = two_sided(left, formula, r("observed"))
    return {
        "analysis": call("analysis_model", kind, written, r("observed")),
        "compatible": columns(compatible) if compatible else None,
    }


def _long(imputed: Imputations, steps: list[ColumnPlan], model: Model | None) -> _Rerun:
    plan = imputed.plan
    table = imputed.table
    formula = _formula(imputed)
    design = StudyDesign(table, plan.subject, plan.time)
    names = [name for name in plan.columns if name != plan.time]
    measured = formula.measured if formula else []
    panel = Panel.of(design, plan.columns, measured)
    methods = {step.repeats or step.column: METHODS[step.method] for step in steps}
    derived = {s.repeats or s.column for s in plan.steps if s.method == DERIVED}
    patterns = {table[name].missing_rows.tobytes() for name in derived | set(methods)}
    if any(step.left_out for step in steps) or (derived and len(patterns) > 1):
        raise _NotCovered("For long data the check covers models with every predictor.")
    parts = baseline_parts(formula, panel).values() if formula else ()
    extra = Formula((), tuple(dict.fromkeys(parts)))
    used = [name for name in names if name not in derived and name not in plan.by]
    wanted = [*plan.columns, *plan.by, *(model.data().columns if model else ())]
    data = Data(table, tuple(dict.fromkeys(wanted)), plan.subject)
    return _Rerun(
        table,
        block(r("observed <- @data", data=data), long_in_r(design, measured)),
        (r("observed, long"), columns(used)),
        {"extra": one_sided(extra, data) if extra.nonlinear else None},
        methods,
        panel.visit,
        tuple(f" at {plan.time} {visit}" for visit in panel.visits),
    )


def _means(imputed: Imputations, rerun: _Rerun) -> tuple[list[str], Array, Code]:
    """The mean imputed value of each column and visit: labels, our draws, and R's code."""
    table = rerun.table
    continuous = [name for name in rerun.methods if table[name].kind == "continuous"]
    discrete = [name for name in rerun.methods if name not in continuous]
    labels, draws = [], []
    for column in table.columns([*continuous, *discrete]):
        missing_rows = imputed.table[column.name].missing_rows
        cells = imputed.cells[column.name]
        what = f"mean of imputed {column.name}"
        wanted = column.missing[missing_rows] & ~imputed.empty[missing_rows] & ~np.isnan(cells[0])
        if column.name in discrete:
            mode = column.support[
                np.unique(column.values[~column.missing], return_counts=True)[1].argmax()
            ]
            cells = cells == mode
            what = f"share of imputed {column.name} = {column.word(mode)}"
        visit = (
            np.zeros(len(missing_rows), int) if rerun.visit is None else rerun.visit[missing_rows]
        )
        for j in np.unique(visit[wanted]):
            labels.append(what + (rerun.visits[j] if rerun.visits else ""))
            draws.append(cells[:, wanted & (visit == j)].mean(axis=1))
    group = r("set$.visit") if rerun.visits else None
    code = call(
        "imputed_means", r("set, observed"), columns(continuous), columns(discrete), group=group
    )
    return labels, np.array(draws).T, code


def _can_be_refitted(imputed: Imputations, fit: Fit, rerun: _Rerun) -> bool:
    filled = {name for name in fit.sample.regression.columns if name in imputed.cells}
    return filled <= set(rerun.methods) and not fit.firth and not Model.of(fit).why_not
