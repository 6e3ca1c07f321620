"""What is missing, and what was imputed."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pybridge.imputation.imputations import Imputations
from pybridge.reporting.drawing import (
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    MAX_PANELS,
    MAX_ROWS,
    ORANGE,
    label_rows,
    new_figure,
    new_panels,
    shortened,
)
from pybridge.reporting.plots import plotted
from pybridge.reporting.wording import Names
from pybridge.screens.dropout import Dropout
from pybridge.screens.patterns import Patterns

MAX_PATTERNS = 14
MAX_CHAINS = 10


@plotted
def missingness(patterns: Patterns, names: Names) -> tuple[Figure, str]:
    table = patterns.variables[patterns.variables["variable"].isin(patterns.masks)]
    table = table[table["missing"] > 0].sort_values("missing", ascending=False).head(MAX_ROWS)
    common = patterns.patterns.head(MAX_PATTERNS)
    figure = new_figure(1.15 + 0.24 * len(table))
    bars, grid = figure.subplots(1, 2, width_ratios=[1, 1.5])
    rows = np.arange(len(table))
    bars.bar_label(bars.barh(rows, table["percent"], 0.7, color=ORANGE), fmt="%.1f", padding=2)
    bars.set(xlabel="Missing (%)", xlim=(0, 1.25 * table["percent"].max()))
    label_rows(bars, map(names.column, table["variable"]))
    lacks = [[name in lacking for lacking in common["missing"]] for name in table["variable"]]
    edges = np.arange(len(common) + 1) - 0.5, np.arange(len(table) + 1) - 0.5
    grid.pcolormesh(
        *edges, lacks, cmap=ListedColormap([GREY, ORANGE]), vmin=0, vmax=1, edgecolors="white"
    )
    sizes = [f"{count:,}" for count in common["rows"]]
    grid.set_xticks(range(len(common)), sizes, fontsize=8, rotation=90 if patterns.n > 9999 else 0)
    grid.set(
        xlabel="Rows in each common pattern\n(dark: missing)",
        yticks=[],
        ylim=bars.get_ylim(),
        xlim=(-0.5, max(len(common), 6) - 0.5),
    )
    grid.spines[:].set_visible(False)
    grid.tick_params(length=0)
    shown = f"{len(table)} variables, and the {len(common)} commonest patterns"
    return figure, f"Share missing for {shown}"


@plotted
def traces(imputed: Imputations, names: Names) -> tuple[Figure, str]:
    latest = list(imputed.traces)[-MAX_PANELS:]
    shown = latest if imputed.plan.subject else _most_missing(imputed, imputed.traces)
    figure, panels = new_panels(list(map(names.column, shown)))
    for axes, name in zip(panels, shown, strict=True):
        means = imputed.traces[name][0, :MAX_CHAINS].T
        axes.plot(np.arange(1, len(means) + 1), means, color=BLUE, alpha=0.55, linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(3))
    figure.supxlabel("Sweep", fontsize=9.5)
    lines = "the mean imputed value of each variable at each sweep, a line for each chain"
    return figure, f"Trace plots: {lines}"


@plotted
def distributions(imputed: Imputations, names: Names) -> tuple[Figure, str]:
    shown = _most_missing(imputed, imputed.cells)
    figure, panels = new_panels(list(map(names.column, shown)))
    for axes, name in zip(panels, shown, strict=True):
        bins, observed, filled = imputed.distribution(name)
        if isinstance(bins, list):
            positions = np.arange(len(bins))
            axes.bar(positions - 0.2, observed, 0.4, color=BLUE, label="Observed")
            axes.bar(positions + 0.2, filled, 0.4, color=ORANGE, label="Imputed")
            crowded = len(bins) * max(map(len, bins)) > 22
            labels = [shortened(level, 11) for level in bins if len(bins) <= 10]
            slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(
                positions[: len(labels)], labels, fontsize=7.5, **slant if crowded else {}
            )
            axes.tick_params(axis="x", pad=1)
        else:
            axes.stairs(observed, bins, color=BLUE, fill=True, alpha=0.45, label="Observed")
            axes.stairs(filled, bins, color=ORANGE, linewidth=1.3, label="Imputed")
            axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="upper center", ncols=2, borderaxespad=0
    )
    return figure, "Distributions of the observed and of the imputed values of each variable"


@plotted
def dropout(found: Dropout, names: Names) -> tuple[Figure, str]:
    figure = new_figure(3.4)
    mean = f"Mean {shortened(names.column(found.outcome), 30)}"
    sides = [
        (found.retention, "arm", "percent_retained", "Retained (%)", "Arm"),
        (found.trajectories, "last_visit", "mean", mean, "Last visit"),
    ]
    for axes, (table, group, value, label, legend) in zip(
        figure.subplots(1, 2), sides, strict=True
    ):
        for k, (name, rows) in enumerate(table.groupby(group, sort=False)):
            colour = COLOURS[k % len(COLOURS)]
            marker = MARKERS[k % len(MARKERS)]
            key = shortened(f" {name}", 16)  # matplotlib hides a key that opens with "_".
            x = [found.visits.index(visit) for visit in rows["visit"]]
            axes.plot(x, rows[value], marker=marker, markersize=4, color=colour, label=key)
        step = ceil(len(found.visits) / 7)
        axes.set_xticks(
            range(0, len(found.visits), step), [shortened(v, 9) for v in found.visits[::step]]
        )
        axes.set(xlabel="Visit", ylabel=label)
        if 1 < len(axes.lines) <= 12:
            axes.legend(title=legend, fontsize=8, title_fontsize=8)
    return figure, "Retention by visit and arm, and mean outcome by the time of dropout"


def _most_missing(imputed: Imputations, among: Iterable[str]) -> list[str]:
    filled = [
        name
        for name in among
        if name in imputed.cells and np.isfinite(imputed.cells[name][0]).any()
    ]
    return sorted(filled, key=lambda name: -imputed.cells[name].shape[1])[:MAX_PANELS]
