"""Where each kind of result is registered, and what is shown of one that is not."""

from __future__ import annotations

from functools import singledispatch

import pandas as pd

from pybridge.reporting.cells import Cell
from pybridge.reporting.document import Blocks, Report, Table
from pybridge.reporting.wording import Names, one_line
from pybridge.results import Result
from pybridge.text import rounded


@singledispatch
def outline(result: Result, names: Names) -> Report:
    """The parts of a report that depend on the kind of result."""
    report = headed("pybridge result", result)
    report.section("detail", "Result", [plain(result.heading().splitlines()[0], result.tidy())])
    return report


@singledispatch
def as_part(result: Result, names: Names) -> Blocks:
    """A result within the report of another, such as a test that a fit includes."""
    yield plain(result.heading(), result.tidy())


def headed(title: str, result: Result) -> Report:
    """A report whose finding is the result's own heading."""
    return Report(title, one_line(result.heading()))


def plain(caption: str, frame: pd.DataFrame) -> Table:
    """A frame as the terminal shows it."""
    columns = {}
    for name, texts in rounded(frame).items():
        numeric = frame[name].dtype.kind in "iuf"
        columns[str(name)] = map(Cell, texts, frame[name]) if numeric else map(Cell, texts)
    return Table.of(caption, columns)
