"""Calibration, and how often things happen over resamples or replicates."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pybridge.reporting.drawing import (
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    MAX_ROWS,
    RULE,
    label_rows,
    new_figure,
    shortened,
)
from pybridge.reporting.plots import plotted
from pybridge.reporting.wording import Names


@plotted
def calibration(curve: pd.DataFrame, binary: bool) -> tuple[Figure, str]:
    figure = new_figure(3.4)
    axes, residuals = figure.subplots(1, 2)
    x, y = curve["predicted"], curve["observed"]
    axes.plot(x, y, "o-", color=BLUE, markersize=4.5, linewidth=1, label="The model")
    residuals.plot(x, y - x, "o", color=BLUE, markersize=4.5)
    ends = (0, 1) if binary else axes.get_xlim()
    axes.plot(ends, ends, ":", color=RULE, label="Perfect")
    residuals.axhline(0, linestyle=":", color=RULE)
    what = "risk" if binary else "mean"
    axes.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")
    residuals.set(xlabel=f"Predicted {what}", ylabel="Mean residual")
    axes.legend(fontsize=8)
    return figure, f"Observed {what} and mean residual against predicted {what}, by tenths"


@plotted
def shares(table: pd.DataFrame, label: str, names: Names) -> tuple[Figure, str]:
    """A row for each name in the index, and a marker for each column."""
    table = table.head(MAX_ROWS)
    kinds = table.shape[1]
    dodge = 0.8 / kinds if table.count(axis=1).max() > 1 else 0
    figure = new_figure(0.9 + (0.12 * kinds if dodge else 0.22) * len(table) + 0.25 * (kinds // 2))
    axes = figure.subplots()
    for k, (name, values) in enumerate(table.items()):
        y = np.arange(len(table)) + dodge * (k - (kinds - 1) / 2)
        axes.plot(100 * values, y, MARKERS[k], color=COLOURS[k], label=name, markersize=5.5)
    axes.set(xlim=(-2, 102), xlabel=f"{label} (%)", axisbelow=True)
    axes.grid(axis="y", color=GREY)
    label_rows(axes, map(names.term, table.index))
    figure.legend(loc="outside upper center", ncols=2)
    return figure, f"{label} for each of {len(table)} variables; the table gives the values"


@plotted
def operating(table: pd.DataFrame, titles: Mapping[str, str], names: Names) -> tuple[Figure, str]:
    real = table[table["truth"] != 0]
    terms = list((real if len(real) else table)["term"].unique())[:6]
    methods = list(table["method"].unique())
    figure = new_figure(0.5 + len(terms) * (0.55 + 0.2 * len(methods)))
    grid = figure.subplots(len(terms), 2, squeeze=False)
    for term, (left, right) in zip(terms, grid, strict=True):
        rows = table[table["term"] == term]
        for axes, name, scale, ideal in ((left, "bias", 1, 0), (right, "coverage", 100, 95)):
            margin = 1.96 * scale * rows[f"{name}_mc"]
            axes.errorbar(
                scale * rows[name], range(len(rows)), xerr=margin, fmt="o", color=BLUE, markersize=4
            )
            axes.axvline(ideal, color=RULE, linewidth=0.8)
            axes.xaxis.set_major_locator(MaxNLocator(5))
            label_rows(axes, (titles[method] if axes is left else "" for method in methods))
        left.set_title(shortened(names.term(term), 36), fontsize=9.5)
    left.set_xlabel("Bias")
    right.set_xlabel("Coverage (%)")
    return figure, "Bias and coverage of each method, with Monte Carlo intervals"
