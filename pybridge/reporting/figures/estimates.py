"""Estimates with their confidence intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pybridge.models.fit import Fit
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


@plotted
def forest(fits: Mapping[str, Fit], names: Names) -> tuple[Figure, str]:
    """Terms differ in units, so each has its own axis, with no effect at the same place in all."""
    tables = {label: effects(fit).set_index("term") for label, fit in fits.items()}
    terms = list(dict.fromkeys(term for table in tables.values() for term in table.index))[
        :MAX_ROWS
    ]
    ratio = next(iter(fits.values())).ratio
    reach = {
        term: max(
            table.loc[term, ["conf_low", "conf_high"]].abs().max()
            for table in tables.values()
            if term in table.index
        )
        for term in terms
    }
    shared = bool(ratio) and max(reach.values()) < min(12 * min(reach.values()), 12)
    figure = new_figure(1.1 + len(terms) * (0.14 + 0.16 * len(fits)))
    axes = figure.subplots()
    show = np.exp if ratio else np.asarray
    for k, (label, table) in enumerate(tables.items()):
        present = [term for term in terms if term in table.index]
        values = table.loc[present, ["estimate", "conf_low", "conf_high"]].to_numpy().T
        x = np.exp(values) if shared else values / [reach[term] for term in present]
        y = np.array([terms.index(term) for term in present]) + (
            k - (len(fits) - 1) / 2
        ) * 0.8 / len(fits)
        colour = COLOURS[k]
        axes.errorbar(
            x[0],
            y,
            xerr=np.abs(x[1:] - x[0]),
            fmt=MARKERS[k],
            color=colour,
            markersize=5,
            label=label,
        )
        for height, (estimate, low, high) in zip(y, show(values).T, strict=True):
            text = "{} ({})".format(*names.estimate(estimate, low, high))
            axes.annotate(
                text,
                (1.02, height),
                xycoords=("axes fraction", "data"),
                va="center",
                color=colour,
                fontsize=8.5,
            )
    axes.axvline(int(shared), color=RULE, linewidth=0.8)
    what = (ratio or "coefficient").capitalize()
    if shared:
        axes.set(xscale="log", xlabel=f"{what} (95% CI)")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if max(reach.values()) < 4 else (1,)),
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
    return (
        figure,
        f"Forest plot of {len(terms)} terms with 95% confidence intervals; the tables give the "
        "values",
    )


@plotted
def methods(
    table: pd.DataFrame, by: str, ratio: str | None, names: Names, marked: Sequence[str] = ()
) -> tuple[Figure, str]:
    """A panel for each term, with a row for each value of `by`. Those `marked` get squares."""
    terms, labels = list(table["term"].unique())[:MAX_PANELS], list(table[by].unique())
    across = min(3 if max(map(len, labels)) < 24 else 2, len(terms))
    down = -(-len(terms) // across)
    figure = new_figure(0.4 + down * (0.6 + 0.22 * len(labels)))
    for i, term in enumerate(terms):
        axes = figure.add_subplot(down, across, i + 1)
        for _, row in table[table["term"] == term].dropna(subset="conf_low").iterrows():
            x, square = (
                row[["estimate", "conf_low", "conf_high"]].to_numpy(float),
                row[by] in marked,
            )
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
        label_rows(axes, (label * (i % across == 0) for label in labels))
    figure.supxlabel(f"Log {ratio}" if ratio else "Estimate", fontsize=9.5)
    return figure, f"Forest plot of each estimate under each {by}; the table gives the values"
