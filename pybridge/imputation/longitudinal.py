"""Imputing long data by subject: each visit's value is a column, predicted by all the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import as_names
from pybridge.data.design import Design
from pybridge.data.expression import Expression
from pybridge.data.formula import Formula, Term, term_label
from pybridge.data.panel import Panel
from pybridge.data.table import Table
from pybridge.errors import DataError, distinct, listed, require_known
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.specification import Wishes, is_count
from pybridge.numerics.regression import orthonormal


def impute_by_subject(
    table: Table, id: str, time: str, wishes: Wishes, run: Callable[[Table, Wishes], Imputations]
) -> Imputations:
    """The result has a row for every subject and planned visit, sorted by both.

    Repeated continuous columns default to `norm`: those who drop out often lie beyond every donor.
    Columns under a logarithm or a root keep `pmm`. So do counts, unless a responder is defined by
    them: whole numbers would sit on its threshold, and the least shift move them all across.
    """
    if wishes.applies or wishes.derived:
        raise DataError(
            "With id and time, applies and derived are not available. Reshape to wide to use them."
        )
    formula, by = wishes.formula, as_names(wishes.by)
    analysed = formula.columns if formula else []
    wanted = (
        None
        if wishes.columns is None
        else [n for n in [*as_names(wishes.columns), *analysed, *by] if n not in (id, time)]
    )
    names, notices = table.choose(wanted, [*as_names(wishes.exclude), id, time])
    panel = Panel.of(table, id, time, table.names, formula.measured if formula else ())
    long, visits = panel.table, len(panel.visits)
    spread: dict[str, dict[int, str]] = {}
    for name in names:
        if name in panel.by_subject:
            spread[name] = {0: name}
        elif name not in panel.by_visit:
            spread[name] = {j: at_visit(name, time, one) for j, one in enumerate(panel.visits)}
    if moving := [name for name in by if name not in panel.by_subject]:
        raise DataError(f"{listed(moving)} changes within subjects, so it cannot define groups.")
    extra, respected = _baseline_terms(formula, panel) if formula else ([], ())
    wide = _widened(long, spread, visits, extra)

    def each(given: Mapping[str, Any]) -> dict[str, Any]:
        for name in given:
            require_known(name, spread, "imputed column")
        return {
            label: value
            for name, value in given.items()
            for label in spread[name].values()
            if wide[label].modelled
        }

    method, predictors = wishes.method, wishes.predictors
    if method is None or isinstance(method, Mapping):
        positive = formula.under_logarithms if formula else []
        compared = formula.outcomes if formula and formula.response[0].logical else []
        repeated = [
            name
            for name, labels in spread.items()
            if len(labels) > 1
            and long[name].kind == "continuous"
            and (name in compared or not is_count(long[name]))
            and name not in positive
        ]
        method = each(dict.fromkeys(repeated, "norm") | dict(method or {})) or None
    if isinstance(predictors, Mapping):
        predictors = each(
            {
                n: p if p == "auto" else list(each(dict.fromkeys([n, *as_names(p)])))
                for n, p in predictors.items()
            }
        )
    imputed = run(
        wide, Wishes(method=method, predictors=predictors, bounds=each(wishes.bounds), by=by)
    )

    cells = {}
    for name, labels in spread.items():
        column = long[name]
        if column.holes.size:
            cells[name] = np.empty((imputed.m, len(column.holes)))
            subject, visit = np.divmod(column.holes, visits)
            for j, label in labels.items():
                chosen = visit == j if len(labels) > 1 else slice(None)
                constant = wide[label].support[0] if wide[label].kind == "constant" else np.nan
                filled = imputed.cells.get(
                    label, np.full((imputed.m, len(wide[label].holes)), constant)
                )
                cells[name][:, chosen] = filled[
                    :, np.searchsorted(wide[label].holes, subject[chosen])
                ]
    plan = replace(
        imputed.plan,
        columns=(*names, time),
        subject=id,
        by_visit=tuple(sorted(panel.by_visit)),
        formula=str(formula) if formula else None,
        respected=respected,
    )
    return replace(
        imputed,
        table=long,
        cells=cells,
        plan=plan,
        modelled=None,
        notices=distinct(notices, panel.notices, imputed.notices),
        **long.origin,
    )


def at_visit(name: str, time: str, visit: str) -> str:
    """What a repeated column's value at one visit is called."""
    return f"{name} at {time} {visit}"


def baseline_parts(formula: Formula, panel: Panel) -> dict[Term, Term]:
    """The terms made of complete baseline columns and the visit, each without the visit.

    Each visit has its own regression, so crossing them with the visit needs nothing more.
    """
    table, parts = panel.table, {}
    known = {n for n in formula.predictors if n in panel.by_subject and not table[n].holes.size}
    for term in formula.terms:
        rest = tuple(v for v in term if not set(v.columns) <= panel.by_visit)
        if rest and all(set(v.columns) <= known for v in rest):
            parts[term] = rest
    return parts


def _baseline_terms(formula: Formula, panel: Panel) -> tuple[list[Column], tuple[str, ...]]:
    """Factors, curves and interactions of complete baseline columns, as further predictors."""
    table, parts = panel.table, baseline_parts(formula, panel)
    baseline = Formula((), tuple(dict.fromkeys(parts.values())))
    if not baseline.nonlinear:
        return [], ()
    plain = tuple((Expression.parse(name, table),) for name in baseline.predictors)
    design = Design(baseline.with_terms([*plain, *baseline.nonlinear]))
    first = np.arange(0, table.rows, len(panel.visits))
    x = design.matrix(lambda name: table[name].values[None, first], 1, len(first))
    if not np.isfinite(x).all():
        return [], ()
    start = design.spans[term_label(baseline.nonlinear[0])].start
    columns = [
        Column(design.names[j], "continuous", x[0, j]) for j in orthonormal(x).kept if j >= start
    ]
    return columns, tuple(
        term_label(term) for term, rest in parts.items() if rest in baseline.nonlinear
    )


def _widened(
    long: Table, spread: Mapping[str, Mapping[int, str]], visits: int, extra: list[Column]
) -> Table:
    """Columns keep their type and levels, unless a visit has too little to model."""
    sources = {label: (name, j) for name, labels in spread.items() for j, label in labels.items()}
    columns = [
        replace(long[name], name=label, values=long[name].values[j::visits]).rechecked()
        for label, (name, j) in sources.items()
    ]
    cells = {label: long.frame[name].array[j::visits] for label, (name, j) in sources.items()}
    frame = pd.DataFrame(cells | {column.name: column.values for column in extra})
    return Table(frame).with_columns([*columns, *extra])
