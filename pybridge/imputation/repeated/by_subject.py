"""Imputing long data by subject: each visit's value is a column, predicted by all the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, distinct, require_known
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, Term, labels_of
from pybridge.formula.matrix import ModelMatrix
from pybridge.imputation.engine.bounds import Bounds, detection_limits
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.model.specification import Options
from pybridge.imputation.repeated.rules import Rules, ruled_columns
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import orthonormal
from pybridge.relations.skips import skip_patterns
from pybridge.text import listed

Spread = Mapping[str, Mapping[int, str]]  # each long column's wide ones, by visit


def impute_by_subject(
    design: StudyDesign, options: Options, run: Callable[[Table, Options], Imputations]
) -> Imputations:
    """The result has a row for every subject and planned visit, sorted by both."""
    table = design.table
    id = str(design.id)
    time = str(design.time)
    formula = options.formula
    by = as_names(options.by)
    analysed = formula.columns if formula else []
    needed = [*analysed, *by, *ruled_columns(table, options)]
    wanted = (
        None
        if options.columns is None
        else [n for n in [*as_names(options.columns), *needed] if n not in (id, time)]
    )
    limits = detection_limits(table, options.bounds) - set(needed)
    names, notices = table.choose(wanted, [*as_names(options.exclude), *limits, id, time])
    rules = Rules(design, options)
    panel = rules.panel
    long = panel.table
    visits = len(panel.visits)
    names = [name for name in dict.fromkeys([*names, *rules.filled]) if name not in rules.as_given]
    spread: dict[str, dict[int, str]] = {}
    for name in rules.modelled(names):
        if name in panel.by_subject:
            spread[name] = {0: name}
        elif name not in panel.by_visit:
            spread[name] = {j: at_visit(name, time, one) for j, one in enumerate(panel.visits)}
    if moving := [name for name in by if name not in panel.by_subject]:
        raise DataError(f"{listed(moving)} changes within subjects, so it cannot define groups.")
    extra, respected = _baseline_terms(formula, panel) if formula else ([], ())
    states = _states(rules)
    wide = _widened(rules.learnt, spread, visits, [*extra, *chain(*states.values())])

    def each(given: Mapping[str, Any]) -> dict[str, Any]:
        for name in given:
            require_known(name, spread, "imputed column")
        return {
            label: value
            for name, value in given.items()
            for label in spread[name].values()
            if wide[label].modelled
        }

    method, predictors = options.method, options.predictors
    if isinstance(method, Mapping):
        method = each(method)
    if isinstance(predictors, Mapping):
        predictors = each(
            {
                n: p if p == "auto" else list(each(dict.fromkeys([n, *as_names(p)])))
                for n, p in predictors.items()
            }
        )
    unrelated = _unrelated(rules, wide, spread, states)
    # A visit that the conditions leave with nothing to model needs no notice.
    owners = _owners(spread)
    ruled = {label for label, name in owners.items() if name in rules.gated}
    ruled |= {column.name for column in chain(*states.values())}
    shown = [label for label in wide.names if wide[label].modelled or label not in ruled]
    bounds = {name: Bounds.parse(rules.learnt, name, pair) for name, pair in options.bounds.items()}
    visit_of = {label: j for labels in spread.values() for j, label in labels.items()}
    # With no formula, any baseline column may be the arm.
    protected = [label for label in shown if owners.get(label) in (analysed or panel.by_subject)]
    imputed = run(
        Table(wide.frame[shown]).with_columns(wide.columns(shown)),
        Options(
            method=method,
            predictors=predictors,
            bounds={
                label: ends.take(slice(visit_of[label], None, visits))
                for label, ends in each(bounds).items()
            },
            protected=[*protected, *(column.name for column in extra)],
            by=by,
            unrelated=unrelated,
        ),
    )

    def drawn(labels: Iterable[str], missing_rows: Array) -> Array:
        return _narrowed(imputed, wide.columns(labels), missing_rows, visits)

    cells = rules.complete(
        {name: drawn(labels.values(), long[name].missing_rows) for name, labels in spread.items()},
        {
            state: drawn((column.name for column in states[state.name]), np.arange(long.rows))
            for state in rules.states
        },
        imputed.m,
        imputed.seed,
    )
    steps = [rules.described(s, owners.get(s.column)) for s in imputed.plan.steps]
    plan = replace(
        imputed.plan,
        steps=(*steps, *rules.steps),
        columns=(*names, time),
        subject=id,
        by_visit=tuple(sorted(panel.by_visit)),
        formula=str(formula) if formula else None,
        time=time,
        terms=respected,
    )
    return replace(
        imputed,
        table=long,
        cells=cells,
        plan=plan,
        modelled=None,
        notices=distinct(
            notices, panel.notices, rules.notices, _with_long_skips(imputed, rules, spread)
        ),
        **long.origin,
    )


def at_visit(name: str, time: str, visit: str) -> str:
    """What a repeated column's value at one visit is called."""
    return f"{name} at {time} {visit}"


def baseline_parts(formula: Formula, panel: Panel) -> dict[Term, Term]:
    """The terms made of complete baseline columns and the visit, each without the visit.

    Each visit has its own regression, so crossing them with the visit needs nothing more.
    """
    table = panel.table
    parts = {}
    known = {
        n for n in formula.predictors if n in panel.by_subject and not table[n].missing_rows.size
    }
    for term in formula.terms:
        rest = tuple(v for v in term if not set(v.columns) <= panel.by_visit)
        if rest and all(set(v.columns) <= known for v in rest):
            parts[term] = rest
    return parts


def _baseline_terms(
    formula: Formula, panel: Panel
) -> tuple[list[Column], tuple[tuple[str, ...], ...]]:
    """Factors, curves and interactions of complete baseline columns, as further predictors."""
    table = panel.table
    parts = baseline_parts(formula, panel)
    baseline = Formula((), tuple(dict.fromkeys(parts.values())))
    if not baseline.nonlinear:
        return [], ()
    plain = tuple((Expression.parse(name, table),) for name in baseline.predictors)
    design = ModelMatrix(baseline.with_terms([*plain, *baseline.nonlinear]))
    first = np.arange(0, table.rows, len(panel.visits))
    x = design.build(lambda name: table[name].values[None, first], 1, len(first))
    if not np.isfinite(x).all():
        return [], ()
    start = design.spans[baseline.nonlinear[0]].start
    columns = [
        Column(design.names[j], "continuous", x[0, j]) for j in orthonormal(x).kept if j >= start
    ]
    return columns, tuple(
        labels_of(term) for term, rest in parts.items() if rest in baseline.nonlinear
    )


def _owners(spread: Spread) -> dict[str, str]:
    return {label: name for name, labels in spread.items() for label in labels.values()}


def _states(rules: Rules) -> dict[str, list[Column]]:
    """A wide column for each visit of each state that the conditions rest on."""
    panel = rules.panel
    columns = {}
    for name, (owner, values) in rules.indicators.items():
        columns[name] = [
            Column(f"{at_visit(owner, panel.time, visit)} ({name})", "binary", part).rechecked()
            for visit, part in zip(panel.visits, values.reshape(panel.shape).T, strict=True)
        ]
    return columns


def _unrelated(
    rules: Rules, wide: Table, spread: Spread, states: Mapping[str, list[Column]]
) -> dict[str, set[str]]:
    """For each wide column, those that the data cannot relate to it.

    A score is seen only in those alive until then, so neither can predict the other.
    """
    unrelated: dict[str, set[str]] = defaultdict(set)
    indicators = [column.name for column in chain(*states.values())]
    gates = [*indicators, *(label for label, n in _owners(spread).items() if n in rules.tested)]
    gated = [*indicators, *(label for label, n in _owners(spread).items() if n in rules.gated)]
    for label, gate in product(gated, gates):
        seen = wide[gate].values[~wide[label].missing & ~wide[gate].missing]
        if label != gate and not (seen != seen[:1]).any():
            unrelated[label].add(gate)
            unrelated[gate].add(label)
    for name, condition in rules.conditions.items():
        for tested in set(condition.test.columns) & set(spread):
            for j, label in spread.get(name, {}).items():
                unrelated[spread[tested].get(j, tested)].add(label)
    return dict(unrelated)


def _narrowed(imputed: Imputations, columns: list[Column], rows: Array, visits: int) -> Array:
    """(m, rows) of a long column, from its wide ones."""
    values = np.empty((imputed.m, len(rows)))
    subject, visit = np.divmod(rows, visits)
    for j, column in enumerate(columns):
        chosen = visit == j if len(columns) > 1 else slice(None)
        if column.kind in ("constant", "empty"):
            values[:, chosen] = np.fmax.reduce(column.values)
        else:
            values[:, chosen] = imputed.stack(column.name, range(imputed.m))[:, subject[chosen]]
    return values


def _with_long_skips(imputed: Imputations, rules: Rules, spread: Spread) -> list[Notice]:
    """The wide table's notices, with skip patterns told in terms of the long data."""
    long = rules.panel.table
    by_subject = rules.panel.by_subject
    owners = _owners(spread)
    free = [name for name in spread if name not in rules.gated]
    repeated = [name for name in free if name not in by_subject]
    notices: list[Notice] = [*skip_patterns(long.columns(repeated), long.columns(spread))]
    untold = set(free) - {notice.columns[0] for notice in notices}
    remedy = (
        "If that visit was not planned for them, give applies (--applies) a condition on that "
        f"column and '{rules.panel.time}'."
    )
    for notice in imputed.notices:
        if notice.code != "skip_pattern":
            notices.append(notice)
            continue
        label, gate = notice.columns
        if owners.get(label) in untold and gate in by_subject:
            at_one_visit = replace(notice, remedy=remedy, columns=(owners[label], gate))
            notices.append(notice if label in by_subject else at_one_visit)
    return notices


def _widened(long: Table, spread: Spread, visits: int, extra: list[Column]) -> Table:
    """Columns keep their type and levels, unless a visit has too little to model."""
    sources = {label: (name, j) for name, labels in spread.items() for j, label in labels.items()}
    columns = [
        replace(long[name], name=label, values=long[name].values[j::visits]).rechecked()
        for label, (name, j) in sources.items()
    ]
    cells = {label: long.frame[name].array[j::visits] for label, (name, j) in sources.items()}
    frame = pd.DataFrame(cells | {column.name: column.values for column in extra})
    return Table(frame).with_columns([*columns, *extra])
