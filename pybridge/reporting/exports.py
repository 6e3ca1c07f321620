"""pb.export and pb.plot: a report's tables, figures and paragraphs, on their own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pybridge.errors import DataError, require_known
from pybridge.files import FIGURE_ENDINGS, PathLike, atomic, require_new_folder
from pybridge.io.writing import write_table
from pybridge.rbridge.checking import Check
from pybridge.reporting.building import build
from pybridge.reporting.cells import Cell
from pybridge.reporting.document import Figure, Panel, Report, Table
from pybridge.reporting.plots import Plot
from pybridge.results import Result

_POSITIONAL = re.compile(r"-?[\d,]+\.?(?P<decimals>\d*)")  # unlike <0.001, 12% or 1e-12
_WIDEST_COLUMN = 60


def plot(result: Result, name: str | None = None) -> Plot:
    """One of the report's figures, by default the main one. It shows in a notebook, and can `save`.

    A wrong name lists those that there are.

    >>> pb.plot(pb.fit("delirium ~ male", pb.demo_cohort())).name
    'forest'
    """
    report = build(result)
    plots = report.plots(result.source)
    if not plots:
        raise DataError("This result has no figure.")
    if name is None:
        name = next(one for one in (*report.main_figures, *plots) if one in plots)
    require_known(name, plots, "figure")
    return plots[name]


def export(
    result: Result, path: PathLike, *, check: Check | None = None, force: bool = False
) -> Path:
    """Every table as one .xlsx workbook; or a new folder with that, and all the rest.

    The folder has each table as CSV, each figure as PDF, SVG and PNG, and the captions and
    paragraphs as text. Tables are rounded as in the report; `tidy()` has every digit.
    `force` replaces a workbook that is not an earlier one of these. A folder is never replaced.

    >>> pb.export(pb.fit("delirium ~ male", pb.demo_cohort()), "tables.xlsx").name
    'tables.xlsx'
    """
    report = build(result, check)
    tables = report.captions(Table)
    if Path(path).suffix.lower() == ".xlsx":
        with atomic(path, result.source, kind="workbook", force=force) as scratch:
            _write_workbook(tables, scratch)
        return Path(path)
    require_new_folder(path)
    with atomic(path) as folder:
        folder.mkdir()
        _write_workbook(tables, folder / "tables.xlsx")
        for table, caption in tables.items():
            write_table(_frame(table), folder / f"{_slug(caption)}.csv", encoding="utf-8-sig")
        for number, (name, figure) in enumerate(report.plots(result.source).items(), 1):
            for ending in FIGURE_ENDINGS:
                figure.save(folder / f"figure-{number}-{_slug(name)}{ending}")
        (folder / "text.txt").write_text(_passages(report), "utf-8")
    return Path(path)


def _passages(report: Report) -> str:
    passages = list(report.captions(Figure).values())
    for heading, paragraph in report.paragraphs.items():
        passages += [heading, paragraph]
    if references := report.cite.references:
        passages += ["References", *references]
    return "\n\n".join(" ".join(passage.split()) for passage in passages) + "\n"


def _text(cell: str | Cell) -> str:
    """On one line, and with a keyboard's minus sign, so that a number is read as one."""
    return " ".join(str(cell).split()).replace("−", "-")


def _slug(caption: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", caption.lower())[:7])[:60]


def _frame(table: Table) -> pd.DataFrame:
    width = len(table.header)
    rows = [[*map(_text, row), *[""] * (width - len(row))] for row in table.rows]
    return pd.DataFrame(rows, columns=list(map(_text, table.header)))


def _write_workbook(tables: Mapping[Table, str], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    for number, (table, caption) in enumerate(tables.items(), 1):
        sheet = book.create_sheet(f"Table {number}")
        for i, row in enumerate([[caption], table.header, *table.rows], 1):
            for j, given in enumerate(row, 1):
                text = _text(given)
                cell = sheet.cell(i, j, ILLEGAL_CHARACTERS_RE.sub(" ", text))
                cell.data_type = "s"  # Text such as =cmd() must not become a formula.
                cell.font = Font(bold=i <= 2 or isinstance(row, Panel))
                cell.alignment = Alignment(horizontal="right" if j > 1 else "left")
                value = given.value if isinstance(given, Cell) else None
                if value is not None and (shown := _POSITIONAL.fullmatch(text)):
                    places = len(shown["decimals"])
                    cell.value = round(float(value), places)
                    cell.number_format = f"#,##{0:.{places}f}"
        full = [table.header, *(row for row in table.rows if not isinstance(row, Panel))]
        for j in range(len(table.header)):
            width = 3 + max(len(_text(row[j])) for row in full if len(row) > j)
            sheet.column_dimensions[get_column_letter(j + 1)].width = min(_WIDEST_COLUMN, width)
    if tables:
        book.remove(book.worksheets[0])
    book.save(path)
