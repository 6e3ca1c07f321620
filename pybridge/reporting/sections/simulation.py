"""How each method did over a simulation's replicates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from pybridge.data.table import Table as DataTable
from pybridge.formula.formula import parse_formula
from pybridge.reporting import figures
from pybridge.reporting.cells import Cell, bracketed, decimals, in_hundred, percent, significant
from pybridge.reporting.document import Blocks, Figure, Note, Report, Table
from pybridge.reporting.sections.general import outline
from pybridge.reporting.wording import Names, lower_first
from pybridge.simulation.experiment import METHODS
from pybridge.simulation.result import Simulation
from pybridge.text import counted


@outline.register
def _simulation(found: Simulation, names: Names) -> Report:
    experiment = found.experiment
    example = DataTable(experiment.generate(0, complete=True))
    names.learn([parse_formula(experiment.formula, example)])
    design = f"{counted(found.replicates, 'replicate')} of {found.design}, with {found.deletion}"
    report = Report("Simulation", f"{design}.", main_figures=("operating",))
    report.results += [_coverage(found.shown()), " ".join(_factors_found(found))]
    report.answer("Event", found.event_statement)
    report.answer("Coverage", report.results[0])
    report.answer("Selection", report.results[1])
    if len(found.selection):
        report.section("selection", "Selection", _selection(found, names))
    if len(found.shown()):
        report.section("estimation", "Estimation", _estimation(found, names))
    report.methods.append(f"Methods were compared over {design} (seed {found.seed}).")
    report.methods.append(f"The model was {found.formula}.")
    if isinstance(experiment.generate, partial):  # It resamples the user's data.
        factors = ", and a true risk factor one with p ≤ 0.05 there" if len(found.selection) else ""
        report.methods.append(f"The truth was its fit to the complete data{factors}.")
    report.methods.append(
        "Performance measures and their Monte Carlo errors follow Morris et al. "
        f"{report.cite('morris')}."
    )
    return report


def _coverage(table: pd.DataFrame) -> str:
    clauses: list[str] = []
    for method, shares in table.dropna(subset="coverage").groupby("method", sort=False)["coverage"]:
        ends = dict.fromkeys(percent(share).text for share in (shares.min(), shares.max()))
        unit = "" if clauses else " of replicates"
        clauses.append(f"{' to '.join(ends)}{unit} with {lower_first(METHODS[method])}")
    return f"Intervals of 95% covered the truth in {'; '.join(clauses)}." if clauses else ""


def _factors_found(found: Simulation) -> Iterator[str]:
    for row in found.selection.itertuples():
        yield (
            f"{METHODS[row.method]} found on average {decimals(row.true_found)} of the "
            f"{row.true_factors} true risk factors, and {decimals(row.false_found)} false ones."
        )


def _selection(found: Simulation, names: Names) -> Blocks:
    table = found.selection
    columns = {
        "Method": table["method"].map(METHODS),
        "True factors found": _with_errors(table, "true_found", decimals),
        "False factors found": _with_errors(table, "false_found", decimals),
        "Exactly the true model (%)": _with_errors(table, "exact"),
    }
    yield Table.of("Risk factors found, with Monte Carlo errors", columns)
    rates = found.selection_rates.set_index("term").drop(columns="truth").rename(columns=METHODS)
    plot = figures.shares(rates, "Replicates that selected it", names)
    yield Figure(plot, "How often each term was selected.")
    table = found.slopes.dropna(subset="selected")
    columns = {
        "Selected (%)": _with_errors(table, "selected"),
        "Bias if selected": _biases(table),
        "Coverage if selected (%)": _with_errors(table, "coverage"),
    }
    yield _by_term("Each term after selection", columns, table, names)


def _estimation(found: Simulation, names: Names) -> Blocks:
    table = found.estimation.loc[found.shown().index]
    plot = figures.operating(table, METHODS, names)
    yield Figure(plot, "Bias and coverage, with 95% Monte Carlo intervals.")
    columns = {
        "Bias": _biases(table),
        "Empirical SE": [significant(error, 2) for error in table["empirical_se"]],
        "Mean SE": [significant(error, 2) for error in table["mean_se"]],
        "Coverage (%)": _with_errors(table, "coverage"),
        "Power (%)": _with_errors(table, "power"),
    }
    yield _by_term("Operating characteristics", columns, table, names)
    yield Note("Where the truth is 0, power is the rate of false positives.")


def _with_errors(
    table: pd.DataFrame, name: str, show: Callable[[float], Cell] = in_hundred
) -> list[Cell]:
    return list(map(bracketed, map(show, table[name]), map(show, table[f"{name}_mc"])))


def _biases(table: pd.DataFrame) -> list[Cell]:
    rows = table.itertuples()
    return [bracketed(significant(row.bias, 2), significant(row.bias_mc, 1)) for row in rows]


def _by_term(
    caption: str, columns: dict[str, list[Cell]], rows: pd.DataFrame, names: Names
) -> Table:
    truths = dict(zip(rows["term"], map(significant, rows["truth"]), strict=True))
    methods = {"Method": rows["method"].map(METHODS)}
    table = Table.of(f"{caption}, with Monte Carlo errors", methods | columns)
    return table.in_panels(rows["term"], lambda term: f"{names.term(term)} (truth {truths[term]})")
