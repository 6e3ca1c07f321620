"""pb.fill: the single-value methods of Vittinghoff et al., section 11.3, for comparison."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from pybridge.comparison.baseline import Baseline
from pybridge.data.columns import Column
from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, ModelError, Notice, require_known
from pybridge.imputation.imputations import filled
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Problem, estimate

_NARROW = "intervals are too narrow"
SIMPLE = {
    "category": (
        "Missing category",
        "Biased even under MCAR: it leaves confounding in that category.",
    ),
    "mean": ("Mean or mode", f"Biased even under MCAR: it weakens associations, and {_NARROW}."),
    "median": (
        "Median or mode",
        f"Biased even under MCAR: it weakens associations, and {_NARROW}.",
    ),
    "regression": (
        "Single regression imputation",
        f"Biased: it exaggerates associations, and {_NARROW}.",
    ),
    "locf": (
        "Last observation carried forward",
        f"Biased unless nothing changes after dropout; {_NARROW}.",
    ),
    "bocf": ("Baseline carried forward", f"Biased unless all return to baseline; {_NARROW}."),
}
MISSING_LEVEL = "(missing)"


def fill(
    data: pd.DataFrame,
    method: str,
    *,
    columns: Iterable[str] | None = None,
    predictors: Iterable[str] | None = None,
    id: str | None = None,
    time: str | None = None,
    baseline: Mapping[str, float | str] | None = None,
) -> pd.DataFrame:
    """One value for each hole. Results from these data carry a notice of the known bias.

    method: category (for factors), mean or median (the mode, for other than continuous columns),
        regression, locf or bocf. The last two need `id` and `time`.
    predictors: for regression; a hole is filled where they are all observed. By default each row
        uses whichever other columns it has.
    baseline: for bocf, {column: a number or a column}, where the first visit is not its baseline:
        {"change": 0}.
    """
    table = Table(data)
    names = table.choose(columns, filter(None, [id, time]))[0]
    panel = Panel.of(StudyDesign(table, id, time), table.names) if id and time else None
    stated = [Baseline.stated(*pair, panel) for pair in (baseline or {}).items() if panel]
    long, chosen = panel.table if panel else table, as_names(predictors) or None
    return fill_table(long, method, names, chosen, panel, baselines=stated)


def fill_table(
    table: Table,
    method: str,
    names: Sequence[str],
    predictors: Sequence[str] | None,
    panel: Panel | None,
    among: Sequence[str] | None = None,
    baselines: Sequence[Baseline] = (),
) -> pd.DataFrame:
    require_known(method, SIMPLE, "simple method")
    if method in ("locf", "bocf") and panel is None:
        raise DataError(f"{method} needs id and time.")
    frame, changed = table.frame.copy(deep=False), []
    for column in (column for column in table.columns(names) if column.missing_rows.size):
        if method == "category":
            if column.kind == "continuous":
                continue
            words = column.levels or [f"{value:g}" for value in column.support]
            support = np.arange(len(words)) if column.levels else column.support
            frame[column.name] = pd.Categorical.from_codes(
                np.searchsorted(support, column.values), [*words, MISSING_LEVEL]
            )
        else:
            others = (
                [n for n in predictors or among or table.choose(None)[0] if n != column.name]
                if method == "regression"
                else []
            )
            values = _values(table, column, method, others, predictors is not None, panel)
            for baseline in baselines if method == "bocf" else ():
                if baseline.outcome == column.name and baseline.source is not None:
                    values = baseline.values(table)[column.missing_rows]
            frame[column.name] = filled(frame[column.name], column, values)
        changed.append(column.name)
    title, bias = SIMPLE[method]
    return table.declarations.noting(
        [Notice("single_value", f"{title}. {bias}", "", tuple(changed))] * bool(changed)
    ).attached_to(frame)


def _values(
    table: Table, column: Column, method: str, others: list[str], strict: bool, panel: Panel | None
) -> Array:
    seen = column.values[~column.missing]
    if panel and method == "locf":
        return panel.carried(column.values)[column.missing_rows]
    if panel and method == "bocf":
        return column.values[column.missing_rows - panel.visit[column.missing_rows]]
    if method == "regression":
        return _predicted(table, column, others, strict)
    if column.kind != "continuous":
        return np.full(
            len(column.missing_rows),
            column.support[np.unique(seen, return_counts=True)[1].argmax()],
        )
    return np.full(len(column.missing_rows), seen.mean() if method == "mean" else np.median(seen))


def _predicted(table: Table, column: Column, others: list[str], strict: bool) -> Array:
    """Least squares; a discrete column takes the value whose indicator is predicted highest."""
    values = np.full(len(column.missing_rows), np.nan)
    lacks = (
        np.array([table[name].missing[column.missing_rows] for name in others])
        .reshape(len(others), len(values))
        .T
    )
    patterns, pattern = np.unique(lacks, axis=0, return_inverse=True)
    for j, lacking in enumerate(patterns):
        used = table.columns(name for name, lost in zip(others, lacking, strict=True) if not lost)
        x = np.concatenate([np.ones((1, table.rows)), *(c.encode(c.values) for c in used)])
        rows = ~column.missing & ~np.isnan(x).any(axis=0)
        if (strict and lacking.any()) or rows.sum() <= len(x):
            continue
        y = column.values[None, rows]
        y = y if column.kind == "continuous" else 1.0 * (y == column.support[:, None])
        try:
            slopes = [
                estimate(
                    Problem(x[None][..., rows], one[None], GAUSSIAN, np.ones((1, len(one))))
                ).coefficients[0]
                for one in y
            ]
        except ModelError:
            continue
        fitted = np.nan_to_num(slopes) @ x[:, column.missing_rows[pattern == j]]
        values[pattern == j] = (
            fitted[0] if column.kind == "continuous" else column.support[fitted.argmax(axis=0)]
        )
    return values
