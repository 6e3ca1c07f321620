"""The comparison with R."""

from __future__ import annotations

from pybridge.rbridge.checking import Check, Row
from pybridge.reporting.cells import Cell, formatted
from pybridge.reporting.document import Blocks, Columns, Folded, Note, Paragraph, Table
from pybridge.reporting.wording import Names

_MOST_OPEN = 40
_MOST_FIGURES = 3000


def r_check(check: Check, names: Names) -> Blocks:
    rows = [
        [row.check, row.reference, formatted(row.figures, "d"), _verdict(row.verdict)]
        for row in check.shown().itertuples()
    ]
    yield Table("Checks against R", ["Check", "R package", "Figures", "Verdict"], rows)
    if check.not_checked:
        yield Paragraph(check.omissions())
    yield from (Note(str(notice)) for notice in check.notices)
    if differing := [row for row in check.rows if row.verdict == "differ"]:
        yield _comparisons("Figures on which R differs", differing)
    if default := check.mice_default:
        if default.rows:
            caption = "Pooled coefficients, beside those from mice's default imputation"
            rows = [
                [names.term(term), *(Cell(text.replace("-", "−")) for text in texts)]
                for term, *texts in default.shown().to_numpy()
            ]
            yield Table(caption, ["Variable", "pybridge (SE)", "mice's default (SE)"], rows)
        yield Note(default.heading())
    if compared := [row for row in check.rows if row.verdict != "not_run"]:
        table = _comparisons("Each figure, native against R", compared[:_MOST_FIGURES])
        note = Note(
            "R's own imputations are random, so their tolerance is the Monte Carlo error, "
            "allowing for the number of comparisons."
        )
        yield Folded("Every figure, native against R", [table, note], len(compared) <= _MOST_OPEN)


def _comparisons(caption: str, rows: list[Row]) -> Table:
    columns: Columns = {
        "Quantity": [row.quantity for row in rows],
        "pybridge": [formatted(row.native, ".7g") for row in rows],
        "R": [formatted(row.r, ".7g") for row in rows],
        "Difference": [formatted(row.difference, ".2g") for row in rows],
        "Tolerance": [formatted(row.tolerance, ".2g") for row in rows],
        "Verdict": [_verdict(row.verdict) for row in rows],
    }
    return Table.of(caption, columns)


def _verdict(verdict: str) -> Cell:
    return Cell(verdict).flagged(verdict == "differ")
