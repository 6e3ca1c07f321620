"""pb.fill: the single-value methods of Vittinghoff et al., section 11.3, for comparison."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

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
_WEAKENS = f"Biased even under MCAR: it weakens associations, and {_NARROW}."
SIMPLE = {
    "category": (
        "Missing category",
        "Biased even under MCAR: it leaves confounding in that category.",
    ),
    "mean": ("Mean or mode", _WEAKENS),
    "median": ("Median or mode", _WEAKENS),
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
CARRIED = ("locf", "bocf")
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

    >>> filled = pb.fill(pb.demo_trial(), "locf", id="id", time="visit")
    >>> int(filled["score"].isna().sum())
    0
    """
    table = Table(data)
    names = table.choose(columns, filter(None, [id, time]))[0]
    panel = Panel.of(StudyDesign(table, id, time), table.names) if id and time else None
    stated = [Baseline.stated(*pair, panel) for pair in (baseline or {}).items() if panel]
    chosen = as_names(predictors)
    long = panel.table if panel else table
    return fill_table(long, method, names, panel, chosen, strict=bool(chosen), baselines=stated)


def fill_table(
    table: Table,
    method: str,
    names: Sequence[str],
    panel: Panel | None,
    predictors: Sequence[str],
    *,
    strict: bool = False,
    baselines: Sequence[Baseline] = (),
) -> pd.DataFrame:
    """If `strict`, a regression fills only the rows that have all the predictors."""
    require_known(method, SIMPLE, "simple method")
    if method in CARRIED and panel is None:
        raise DataError(f"{method} needs id and time.")
    frame = table.frame.copy(deep=False)
    columns = [column for column in table.columns(names) if column.missing.any()]
    if method == "category":
        columns = [column for column in columns if column.kind != "continuous"]
    for column in columns:
        if method == "category":
            frame[column.name] = _with_missing_level(column)
            continue
        if method == "regression":
            others = [name for name in predictors or table.choose(None)[0] if name != column.name]
            values = _predicted(column, table.columns(others), strict)
        elif panel and method == "locf":
            values = panel.carried(column.values)[column.missing_rows]
        elif panel and method == "bocf":
            values = _at_baseline(column, panel, baselines)[column.missing_rows]
        else:
            values = np.full(len(column.missing_rows), _typical(column, method))
        frame[column.name] = filled(frame[column.name], column, values)
    title, bias = SIMPLE[method]
    notice = Notice("single_value", f"{title}. {bias}", "", tuple(c.name for c in columns))
    return table.declarations.noting([notice] if columns else []).attached_to(frame)


def _with_missing_level(column: Column) -> pd.Categorical:
    words = column.levels or [f"{value:g}" for value in column.support]
    support = np.arange(len(words)) if column.levels else column.support
    codes = np.searchsorted(support, column.values)  # NaN sorts last.
    return pd.Categorical.from_codes(codes, [*words, MISSING_LEVEL])


def _at_baseline(column: Column, panel: Panel, baselines: Sequence[Baseline]) -> Array:
    for baseline in baselines:
        if baseline.outcome == column.name and baseline.source is not None:
            return baseline.values(panel.table)
    return column.values[panel.visit == 0][panel.subject]


def _typical(column: Column, method: str) -> float:
    seen = column.values[~column.missing]
    if column.kind != "continuous":
        return column.support[np.unique(seen, return_counts=True)[1].argmax()]
    return seen.mean() if method == "mean" else np.median(seen)


def _predicted(column: Column, others: list[Column], strict: bool) -> Array:
    """Least squares; a discrete column takes the value whose indicator is predicted highest."""
    values = np.full(len(column.missing_rows), np.nan)
    continuous = column.kind == "continuous"
    targets = column.values[None] if continuous else column.values == column.support[:, None]
    known = np.array([~other.missing[column.missing_rows] for other in others])
    patterns, pattern = np.unique(known.reshape(-1, len(values)).T, axis=0, return_inverse=True)
    for j, usable in enumerate(patterns):
        terms = (other.encode(other.values) for other in compress(others, usable))
        x = np.concatenate([np.ones((1, len(column.values))), *terms])
        rows = ~column.missing & ~np.isnan(x).any(axis=0)
        if (strict and not usable.all()) or rows.sum() <= len(x):
            continue
        try:
            slopes = [_least_squares(x[:, rows], y[rows]) for y in targets.astype(float)]
        except ModelError:
            continue
        fitted = np.nan_to_num(slopes) @ x[:, column.missing_rows[pattern == j]]
        values[pattern == j] = fitted[0] if continuous else column.support[fitted.argmax(axis=0)]
    return values


def _least_squares(x: Array, y: Array) -> Array:
    return estimate(Problem(x[None], y[None], GAUSSIAN, np.ones((1, len(y))))).coefficients[0]
