"""Estimates with their confidence intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pybridge.models.estimates import Estimates
from pybridge.reporting.cells import with_interval
from pybridge.reporting.drawing import (
    BLUE,
    COLOURS,
    MARKERS,
    MAX_PANELS,
    MAX_ROWS,
    ORANGE,
    RULE,
    folded,
    label_rows,
    new_figure,
)
from pybridge.reporting.plots import plotted
from pybridge.reporting.wording import Names, effects

_INTERVAL = ["estimate", "conf_low", "conf_high"]


@plotted
def forest(fits: Mapping[str, Estimates], names: Names) -> tuple[Figure, str]:
    """Terms differ in units, so each has its own axis, with no effect at the same place in all."""
    tables = {label: effects(fit).set_index("term") for label, fit in fits.items()}
    ends = pd.concat(tables.values())[["conf_low", "conf_high"]].abs().max(axis=1)
    reach = ends.groupby("term", sort=False).max().head(MAX_ROWS)
    terms = list(reach.index)
    ratio = next(iter(fits.values())).ratio
    shared = bool(ratio) and reach.max() < min(12 * reach.min(), 12)
    figure = new_figure(1.1 + len(terms) * (0.14 + 0.16 * len(fits)))
    axes = figure.subplots()
    beside = ("axes fraction", "data")
    show = np.exp if ratio else np.asarray
    for k, (label, table) in enumerate(tables.items()):
        present = [term for term in terms if term in table.index]
        values = table.loc[present, _INTERVAL].to_numpy().T
        x = np.exp(values) if shared else values / reach[present].to_numpy()
        dodge = (k - (len(fits) - 1) / 2) * 0.8 / len(fits)
        y = reach.index.get_indexer(present) + dodge
        colour = COLOURS[k]
        bars = np.abs(x[1:] - x[0])
        axes.errorbar(x[0], y, xerr=bars, fmt=MARKERS[k], color=colour, markersize=5, label=label)
        for height, (estimate, low, high) in zip(y, show(values).T, strict=True):
            text = "{} ({})".format(*with_interval(estimate, low, high))
            axes.annotate(
                text, (1.02, height), xycoords=beside, va="center", color=colour, fontsize=8.5
            )
    axes.axvline(int(shared), color=RULE, linewidth=0.8)
    what = (ratio or "coefficient").capitalize()
    if shared:
        axes.set(xscale="log", xlabel=f"{what} (95% CI)")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if reach.max() < 4 else (1,)),
            minor_locator=NullLocator(),
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        axes.set_xticks([-0.7, 0, 0.7], ["lower", "no effect", "higher"])
        axes.tick_params(axis="x", length=0)
        axes.set(xlim=(-1.05, 1.05), xlabel=f"{what} (95% CI); each row has its own scale")
    label_rows(axes, map(names.term, terms))
    if len(fits) > 1:
        figure.legend(loc="outside upper center", ncols=len(fits))
    shown = f"{len(terms)} terms with 95% confidence intervals"
    return figure, f"Forest plot of {shown}; the tables give the values"


@plotted
def methods(
    table: pd.DataFrame, by: str, ratio: str | None, names: Names, marked: Sequence[str] = ()
) -> tuple[Figure, str]:
    """A panel for each term, with a row for each value of `by`. Those `marked` get squares."""
    terms = list(table["term"].unique())[:MAX_PANELS]
    labels = list(table[by].unique())
    across = min(3 if max(map(len, labels)) < 24 else 2, len(terms))
    down = ceil(len(terms) / across)
    figure = new_figure(0.4 + down * (0.6 + 0.22 * len(labels)))
    for i, term in enumerate(terms):
        axes = figure.add_subplot(down, across, i + 1)
        for _, row in table[table["term"] == term].dropna(subset="conf_low").iterrows():
            x = row[_INTERVAL].to_numpy(float)
            square = row[by] in marked
            axes.errorbar(
                x[0],
                labels.index(row[by]),
                xerr=np.abs(x[1:, None] - x[0]),
                fmt="s" if square else "o",
                color=BLUE if square or not marked else ORANGE,
                markersize=4.5,
            )
        axes.axvline(0, color=RULE, linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_title(folded(names.term(term), 64 // across), fontsize=9)
        label_rows(axes, [""] * len(labels) if i % across else labels)
    figure.supxlabel(f"Log {ratio}" if ratio else "Estimate", fontsize=9.5)
    return figure, f"Forest plot of each estimate under each {by}; the table gives the values"
