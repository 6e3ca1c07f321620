"""What is missing, in whom, and what that depends on."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import shorten

import pandas as pd

from pybridge.limits import SMALLEST_GROUP
from pybridge.reporting import figures
from pybridge.reporting.background import Background
from pybridge.reporting.cells import (
    Cell,
    bracketed,
    count,
    decimals,
    in_hundred,
    p_value,
    percent,
    significant,
)
from pybridge.reporting.document import Blocks, Columns, Figure, Note, Paragraph, Report, Row, Table
from pybridge.reporting.sections.general import headed, outline
from pybridge.reporting.wording import Names, series
from pybridge.screens.dropout import Dropout
from pybridge.screens.little import McarTest
from pybridge.screens.mechanism import Mechanism
from pybridge.screens.patterns import Patterns
from pybridge.text import counted

_MOST_NAMED = 3
_LONGEST_NOTE = 300


def add_participants(report: Report, about: Background, names: Names) -> None:
    """A section, and sentences for the results."""
    rows: list[Row] = [
        [Cell(label, style="part") if whole else label, count(n), in_hundred(n / (whole or n))]
        for label, n, whole in about.flow
    ]
    flow = Table("Flow of participants", ["Group", "N", "%"], rows)
    report.section("missing", "Participants and missing data", [flow])
    report.add(_by_variable(about.patterns, names))
    when = ", at the first visit" if about.long else ""
    report.add(_groups(about.comparison, about.complete, about.participants, names, when))
    report.results += _completeness(about, names)


def _by_variable(patterns: Patterns, names: Names) -> Blocks:
    table = patterns.variables
    columns: Columns = {
        "Variable": map(names.column, table["variable"]),
        "Type": table["type"],
        "Observed": map(count, table["observed"]),
        "Missing": map(count, table["missing"]),
        "Missing (%)": [decimals(value, 1) for value in table["percent"]],
    }
    yield Table.of("Missing values by variable", columns)
    if patterns.complete_rows < patterns.n:
        caption = "What is missing, by variable and by pattern."
        yield Figure(figures.missingness(patterns, names), caption)


def _groups(table: pd.DataFrame, complete: int, total: int, names: Names, when: str = "") -> Blocks:
    if table.empty or min(complete, total - complete) < SMALLEST_GROUP:
        return
    rows: list[Row] = []
    for row in table.itertuples():
        name = names.column(row.variable)
        if row.level:
            name += f": {row.level}"
            cells = [percent(row.complete), percent(row.incomplete)]
        else:
            pairs = [(row.complete, row.complete_sd), (row.incomplete, row.incomplete_sd)]
            cells = [bracketed(significant(mean), significant(sd)) for mean, sd in pairs]
        rows.append([name, *cells, decimals(row.std_difference)])
    groups = [f"Complete (N = {complete:,})", f"Incomplete (N = {total - complete:,})"]
    header = ["Variable", *groups, "Standardized difference"]
    yield Table(f"Complete against incomplete participants{when}", header, rows)
    yield Note(
        "Mean (SD) or percentage of the observed values. A standardized difference beyond ±0.1 is "
        "usually read as an imbalance."
    )


def _completeness(about: Background, names: Names) -> Iterator[str]:
    unit = "rows" if about.clustered else "participants"
    when = " at every visit" if about.long else ""
    share = percent(about.complete / about.participants)
    yield f"Of {about.participants:,} {unit}, {about.complete:,} ({share}) had complete data{when}."
    table = about.patterns.variables
    whole = " of visits" if about.long else ""
    lacking = [
        f"{names.column(row.variable)} ({percent(row.percent / 100)}{whole})"
        for row in sorted(table.itertuples(), key=lambda row: -row.missing)[:_MOST_NAMED]
        if row.missing
    ]
    if lacking:
        yield f"Missing most often {'was' if len(lacking) == 1 else 'were'} {series(lacking)}."
    if about.event:
        seen, events, median = about.outcomes
        sentence = (
            f"The event, {about.event}, occurred in {events:,} of the {seen:,} observed outcomes "
            f"({percent(events / seen)})"
        )
        if median is not None:
            sentence += f"; the median time to the event or censoring was {significant(median)}"
        yield f"{sentence}."


@outline.register
def _patterns(patterns: Patterns, names: Names) -> Report:
    report = headed("Missing data", patterns)
    notes = " ".join(map(str, patterns.notices))
    report.answer("Note", shorten(notes, _LONGEST_NOTE, placeholder="..."))
    report.section("detail", "Missing data", _by_variable(patterns, names))
    report.add(_groups(patterns.comparison, patterns.complete_rows, patterns.n, names))
    report.methods.append(
        "Missing values were counted by variable and by pattern, and complete and incomplete "
        "participants were compared by standardized differences."
    )
    return report


def contributions(test: McarTest, names: Names, most: int) -> Blocks:
    if not test.df:
        return
    table = test.contributions.head(most)
    lacking = [", ".join(map(names.column, pattern)) or "nothing" for pattern in table["missing"]]
    columns: Columns = {
        "Pattern: what is missing": lacking,
        "Rows": map(count, table["rows"]),
        "Columns observed": map(count, table["observed"]),
        "Contribution to χ²": map(significant, table["contribution"]),
    }
    yield Table.of("Patterns that contribute most to Little's statistic", columns)
    yield Note("Under MCAR a pattern contributes at most about one for each column it observes.")


@outline.register
def _little(test: McarTest, names: Names) -> Report:
    report = headed("Little's test", test)
    tested = f"Columns tested, with factors as indicators: {names.columns(test.columns)}."
    report.section("detail", "Patterns", [Paragraph(tested)], contributions(test, names, most=15))
    report.methods.append(
        "Whether values were missing completely at random was examined by Little's test "
        f"{report.cite('little')} on {counted(len(test.columns), 'variable')}, with factors as "
        "indicators."
    )
    if test.p_method != "chi-square":
        source = "a chi-square distribution rescaled to the statistic's variance"
        if test.resamples:
            source = f"{test.resamples} random reassignments of the rows to the patterns"
        report.methods.append(
            "Small patterns or heavy tails made the chi-square reference unreliable "
            f"({p_value(test.chi_square_p, 'p')}), so the p-value came from {source}."
        )
    return report


def _retention(found: Dropout, names: Names) -> Blocks:
    yield Figure(
        figures.dropout(found, names),
        "Left: the share not yet dropped out. Right: mean outcome by the last visit attended, for "
        "groups of five or more.",
    )
    table = found.retention
    columns: Columns = {
        "Arm": table["arm"],
        "Visit": map(Cell, table["visit"]),
        "Observed": map(count, table["observed"]),
        "Missed, but returned": map(count, table["gap"]),
        "Dropped out": map(count, table["dropped_out"]),
        "Retained (%)": [decimals(value, 1) for value in table["percent_retained"]],
    }
    yield Table.of("Retention by arm and visit", columns)


def add_dropout(report: Report, found: Dropout | None, names: Names) -> None:
    """To the latest section, and to the results."""
    if found is None:
        return
    report.add([Paragraph(f"{found.heading()}.")], _retention(found, names))
    last = found.retention[found.retention["visit"] == found.visits[-1]]
    arms = [
        f"{row.dropped_out:,} of {row.observed + row.dropped_out:,} in arm {row.arm}"
        for row in last.itertuples()
    ]
    if len(arms) > 1:
        report.results.append(f"By the last visit, {series(arms)} had dropped out.")


@outline.register
def _dropout(found: Dropout, names: Names) -> Report:
    report = headed("Dropout", found)
    report.section("detail", "Retention", _retention(found, names))
    report.methods.append(
        f"A missed visit counted as a gap if {names.column(found.outcome)} was observed later, and "
        "as dropout if not."
    )
    return report


def mechanism(found: Mechanism) -> Blocks:
    columns: Columns = {
        "Added to a logistic model of being observed": map(
            str.capitalize, found.tests["depends_on"]
        ),
        "χ²": map(significant, found.tests["chi_square"]),
        "df": map(count, found.tests["df"]),
        "p": map(p_value, found.tests["p_value"]),
    }
    yield Table.of("What being observed depends on", columns)


@outline.register
def _mechanism(found: Mechanism, names: Names) -> Report:
    report = headed("Which mechanism may apply", found)
    report.section("detail", "Being observed", mechanism(found))
    report.methods.append(
        "Being observed was modelled by logistic regression, with likelihood-ratio tests of what "
        f"it depends on {report.cite('vittinghoff')}. Such tests cannot rule out that values are "
        "missing not at random."
    )
    return report
