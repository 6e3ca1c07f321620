"""Estimates along a departure from MAR."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pybridge.mnar.delta.curves import Curve
from pybridge.mnar.selection_model import SelectionModel
from pybridge.mnar.tipping import Scale, Tipping
from pybridge.numerics.linalg import Array
from pybridge.reporting.drawing import (
    BLUE,
    GREEN,
    MAX_PANELS,
    ORANGE,
    RULE,
    new_figure,
    new_panels,
    shortened,
)
from pybridge.reporting.plots import plotted
from pybridge.reporting.wording import Names

_REGIONS = {
    "Significantly below zero": "#F3C9A5",
    "Not significant": "#FFFFFF",
    "Significantly above zero": "#A9D1EA",
}


@plotted
def delta_curves(
    curve: Curve, terms: Sequence[str], ratio: str | None, names: Names
) -> tuple[Figure, str]:
    figure, panels = _panels(terms, ratio, names)
    axis = int(curve.points.any(axis=0).argmax())
    for axes, term in zip(panels, terms, strict=False):
        _curve(axes, *curve.along(axis, term), curve.tipping(axis, term), curve.scale)
    _finish(figure, panels, _delta_label(curve, axis, names))
    shifted = f"the missing values of {curve.column} are shifted"
    return figure, f"Estimates with 95% intervals as {shifted}"


@plotted
def selection_curves(result: SelectionModel, names: Names) -> tuple[Figure, str]:
    figure, panels = _panels(result.terms, result.fit.ratio, names)
    for axes, term in zip(panels, result.terms, strict=False):
        rows = result.along(term)
        _curve(axes, result.grid, rows, Tipping.of(term, result.grid, rows), result.scale)
        axes.set_autoscaley_on(False)
        x = result.grid * result.scale.per
        axes.plot(x, result.tangent(term), "--", color=GREEN, linewidth=1.2, label="ISNI's tangent")
    unit = "with the event" if result.fit.family == "binomial" else "per SD of the outcome"
    _finish(figure, panels, f"Odds ratio of being missing, {unit}")
    return figure, "Estimates with 95% intervals at each gamma, beside the tangent that ISNI gives"


@plotted
def delta_map(curve: Curve, terms: Sequence[str], names: Names) -> tuple[Figure, str]:
    terms = terms[:4]
    down = ceil(len(terms) / 2)
    figure = new_figure(0.6 + (4.4 if len(terms) == 1 else 3.4) * down)
    x, y = map(np.unique, curve.points.T)
    for i, term in enumerate(terms):
        axes = figure.add_subplot(down, min(2, len(terms)), i + 1)
        rows = curve.table[curve.table["term"] == term]
        estimate, low, high = (
            rows[["estimate", "conf_low", "conf_high"]].to_numpy().T.reshape(3, len(x), -1).mT
        )
        below, _, above = _REGIONS.values()
        for margin, colour in ((low, above), (-high, below)):
            if (margin > 0).any():
                axes.contourf(x, y, margin, [0, np.inf], colors=colour)
        lines = axes.contour(x, y, estimate, 7, colors=RULE, linewidths=0.6, linestyles="solid")
        for label in axes.clabel(lines, fontsize=8):
            place = (np.array(label.get_position()) - (x[0], y[0])) / (np.ptp(x), np.ptp(y))
            label.set_visible(bool((np.abs(place - 0.5) < 0.46).all()))
        axes.plot(0, 0, "o", color="black")
        axes.annotate("MAR", (0, 0), (5, 5), textcoords="offset points")
        axes.set_title(shortened(names.term(term), 44), fontsize=9.5)
        axes.set(xlabel=_delta_label(curve, 0, names), ylabel=_delta_label(curve, 1, names))
        if curve.scale.ratio:
            _as_ratios(axes.xaxis, x)
            _as_ratios(axes.yaxis, y)
    keys = [
        Patch(facecolor=colour, edgecolor=RULE, label=name) for name, colour in _REGIONS.items()
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=3)
    return figure, "Map of significance over the two arms' deltas, with contours of the estimate"


def _panels(terms: Sequence[str], ratio: str | None, names: Names) -> tuple[Figure, list[Axes]]:
    titles = [names.term(term) for term in terms[:MAX_PANELS]]
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    figure, panels = new_panels(titles, across, 2.0 if across == 3 else 2.3)
    figure.supylabel(f"Log {ratio}" if ratio else "Estimate", fontsize=9.5, x=0.005)
    return figure, panels


def _curve(axes: Axes, grid: Array, rows: pd.DataFrame, found: Tipping, scale: Scale) -> None:
    x = grid * scale.per
    axes.fill_between(
        x, rows["conf_low"], rows["conf_high"], color=BLUE, alpha=0.18, linewidth=0, label="95% CI"
    )
    axes.plot(x, rows["estimate"], color=BLUE, label="Estimate")
    axes.axhline(0, color=RULE, linewidth=0.8)
    axes.axvline(0, color=RULE, linewidth=0.8, linestyle=":", label="MAR")
    if np.isfinite(found.significance):
        point = found.significance * scale.per
        axes.plot(point, 0, "D", color=ORANGE, markersize=6, label="Tipping point")
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    if scale.ratio:
        _as_ratios(axes.xaxis, x)


def _as_ratios(axis: Axis, logs: Array) -> None:
    ticks = np.log(
        [0.01, 0.05, 0.2, 1, 5, 20, 100] if np.ptp(logs) > 3 else [0.1, 0.25, 0.5, 1, 2, 4, 10]
    )
    ticks = ticks[(logs[0] - 1e-9 <= ticks) & (ticks <= logs[-1] + 1e-9)]
    ticks = ticks if len(ticks) > 2 else np.unique([logs[0], 0, logs[-1]])
    axis.set_ticks(ticks, [f"{ratio:.3g}" for ratio in np.exp(ticks.clip(max=700))])


def _finish(figure: Figure, panels: list[Axes], label: str) -> None:
    keys = {n: h for axes in panels for h, n in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="upper center", ncols=5, borderaxespad=0)
    figure.supxlabel(label, fontsize=9.5)


def _delta_label(curve: Curve, axis: int, names: Names) -> str:
    change = "Odds ratio for" if curve.scale.ratio else "Shift in"
    label = f"{change} missing {shortened(names.column(curve.column), 24)}"
    arm = curve.axes[axis].arm
    return f"{label}, {shortened(arm, 14)}" if arm else label
