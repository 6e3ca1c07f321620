"""Estimates with their intervals: in tables, in a forest plot and in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybridge.models.estimates import Estimates
from pybridge.models.fit import Fit
from pybridge.reporting import figures
from pybridge.reporting.cells import Cell, count, decimals, estimate, p_value, significant
from pybridge.reporting.document import Blocks, Columns, Figure, Note, Panel, Row, Table
from pybridge.reporting.wording import Names, effects

# The most effects that one sentence gives: on the first screen, for the main model, and for another
FIRST_SCREEN = 3
ALL_FINDINGS = 20
_SOME_FINDINGS = 10


def coefficients(
    caption: str, panels: Estimates | Mapping[str, Estimates], names: Names, *, brief: bool = False
) -> Blocks:
    """Of one fit, or of several by title. `brief` leaves only the effects, as ratios if any."""
    fits = {"": panels} if isinstance(panels, Estimates) else panels
    ratio = next(iter(fits.values())).ratio
    pooled = not brief and any(fit.pooled for fit in fits.values())
    columns = {"term": "Variable"}
    if not brief:
        columns |= {"estimate": "Coefficient", "error": "SE", "interval": "95% CI"}
    elif not ratio:
        columns |= {"estimate": "Coefficient", "interval": "95% CI"}
    if ratio:
        columns |= {"ratio": ratio.capitalize(), "ratio_interval": "95% CI"}
    columns["p"] = "p"
    if pooled:
        columns["fmi"] = "FMI"
    rows: list[Row] = []
    for title, fit in fits.items():
        if title:
            rows.append(Panel(with_size(title, fit)))
        rows += _coefficient_rows(fit, list(columns), names, brief)
    yield Table(caption, list(columns.values()), rows)
    references = {name: level for fit in fits.values() for name, level in fit.references.items()}
    levels = "; ".join(f"{names.term(name)}, {level}" for name, level in references.items())
    note = f"Reference levels: {levels}. " if levels else ""
    note += "Numeric variables are per unit. CI, confidence interval"
    if not brief:
        note += "; SE, standard error"
    if pooled:
        note += "; FMI, fraction of missing information"
    yield Note(f"{note}.")


def _coefficient_rows(fit: Estimates, keys: list[str], names: Names, brief: bool) -> Iterator[Row]:
    slopes = set(fit.slopes)
    ratios = fit.tidy(exponentiate=True).itertuples()
    for row, as_ratio in zip(fit.tidy().itertuples(), ratios, strict=True):
        if np.isnan(row.estimate):
            yield [names.term(row.term), Cell("not estimable")]
        elif row.term in slopes or not brief:
            cells: dict[str, str | Cell] = {"term": names.term(row.term), "p": p_value(row.p_value)}
            cells["estimate"], cells["interval"] = estimate(row)
            cells["error"] = significant(row.std_error, 2)
            if fit.ratio and row.term in slopes:
                cells["ratio"], cells["ratio_interval"] = estimate(as_ratio)
            if fit.pooled:
                cells["fmi"] = decimals(row.fmi)
            yield [cells.get(key, Cell("")) for key in keys]


def with_size(title: str, fit: Estimates) -> str:
    penalty = ", Firth's penalty" if fit.firth else ""
    return f"{title} (N = {count(fit.n)}{penalty})"


def forest(fits: Mapping[str, Estimates], names: Names) -> Blocks:
    if shown := {title: fit for title, fit in fits.items() if len(effects(fit))}:
        yield Figure(figures.forest(shown, names), "Estimates with 95% confidence intervals.")


def components(fit: Fit) -> Blocks:
    if rows := [(name, significant(value)) for name, value in fit.components.items()]:
        yield Table("Covariance within subjects", ["Component", "Estimate"], rows)


def estimates_table(
    caption: str,
    leading: Columns,
    table: pd.DataFrame,
    ratio: str | None,
    called: str = "Estimate",
) -> Table:
    """The `leading` columns, then the estimate, interval and p of each row of a tidy table."""
    rows = []
    for row, *cells in zip(table.itertuples(), *leading.values(), strict=True):
        if np.isnan(row.conf_low):
            rows.append([*cells, Cell("no estimate")])
        else:
            rows.append([*cells, *estimate(row, ratio), p_value(row.p_value)])
    return Table(caption, [*leading, (ratio or called).capitalize(), "95% CI", "p"], rows)


def under_each(by: str, table: pd.DataFrame, ratio: str | None, names: Names, long: bool) -> Table:
    """For each term, a row for each value of the column `by`."""
    leading = {by.capitalize(): table[by], "Visits" if long else "N": map(count, table["n"])}
    found = estimates_table(f"The estimates under each {by}", leading, table, ratio)
    return found.in_panels(table["term"], names.term)


def in_words(row: Any, ratio: str | None) -> str:
    value, interval = estimate(row, ratio)
    return f"{value} (95% CI {interval}, {p_value(row.p_value, 'p')})"


def findings(
    table: pd.DataFrame,
    ratio: str | None,
    names: Names,
    most: int = _SOME_FINDINGS,
    opening: str = "The",
) -> str:
    """The rows of a tidy table as one sentence, if any has an estimate."""
    rows = list(table.dropna(subset="conf_low").itertuples())
    if not rows:
        return ""
    clauses = [f"{in_words(row, ratio)} for {names.term(row.term)}" for row in rows[:most]]
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    if len(rows) > most:
        clauses.append(f"the table gives {len(rows) - most} more")
    return f"{opening} {ratio or 'estimate'} was {'; '.join(clauses)}."
