"""pb.export and pb.plot: a report's tables, figures and paragraphs, on their own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import BeautifulSoup

from pybridge.errors import DataError, require_known
from pybridge.files import FIGURE_ENDINGS, PathLike, atomic, require_new_folder
from pybridge.io.writing import write_table
from pybridge.rbridge.checking import Check
from pybridge.reporting.page import render, require_result
from pybridge.reporting.plots import Plot
from pybridge.results import Result

_MAIN = ("delta_map", "delta_curves", "selection_curves", "methods", "operating", "forest")
Tables = dict[str, list[list[str]]]


def plot(result: Result, name: str | None = None) -> Plot:
    """One of the report's figures, by default the main one. It shows in a notebook, and can `save`.

    A wrong name lists those that there are.
    """
    require_result(result)
    plots = render(result, drawn=False)[1].plots
    if not plots:
        raise DataError("This result has no figure.")
    if name is None:
        order = _MAIN[::-1] if hasattr(result, "final") else _MAIN
        name = next(one for one in (*order, *plots) if one in plots)
    require_known(name, plots, "figure")
    return plots[name]


def export(
    result: Result, path: PathLike, *, check: Check | None = None, force: bool = False
) -> Path:
    """Every table as one .xlsx workbook; or a new folder with that, and all the rest.

    The folder has each table as CSV, each figure as PDF, SVG and PNG, and the captions and
    paragraphs as text. Tables are rounded as in the report; `tidy()` has every digit.
    `force` replaces a workbook that is not an earlier one of these. A folder is never replaced.
    """
    require_result(result)
    page, document = render(result, check, drawn=False)
    soup = BeautifulSoup(page, "html.parser")
    tables = {_text(table.caption): list(map(_cells, table("tr"))) for table in soup("table")}
    if Path(path).suffix.lower() == ".xlsx":
        with atomic(path, result.source, kind="workbook", force=force) as scratch:
            _write_workbook(tables, scratch)
        return Path(path)
    require_new_folder(path)
    with atomic(path) as folder:
        folder.mkdir()
        _write_workbook(tables, folder / "tables.xlsx")
        for caption, (header, *rows) in tables.items():
            frame = pd.DataFrame(
                [row + [""] * (len(header) - len(row)) for row in rows], None, header
            )
            write_table(frame, folder / f"{_slug(caption)}.csv", encoding="utf-8-sig")
        for number, (name, figure) in enumerate(document.plots.items(), 1):
            for ending in FIGURE_ENDINGS:
                figure.save(folder / f"figure-{number}-{_slug(name)}{ending}")
        passages = soup.select("#text ~ .paste > *:not(ol), #text ~ .paste li, figcaption")
        (folder / "text.txt").write_text("\n\n".join(map(_text, passages)) + "\n", "utf-8")
    return Path(path)


def _text(tag: Any) -> str:
    return " ".join(tag.get_text().split())


def _cells(row: Any) -> list[str]:
    """With a keyboard's minus sign, so that a number is read as one."""
    return [_text(cell).replace("−", "-") for cell in row(["th", "td"])]


def _slug(caption: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", caption.lower())[:7])[:60]


def _write_workbook(tables: Tables, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    for caption, rows in tables.items():
        sheet = book.create_sheet(caption.partition(".")[0])
        for i, row in enumerate([[caption], *rows], 1):
            for j, text in enumerate(row, 1):
                cell = sheet.cell(i, j, ILLEGAL_CHARACTERS_RE.sub(" ", text))
                cell.data_type = "s"  # Text such as =cmd() must not become a formula.
                cell.font = Font(bold=i <= 2 or len(row) == 1)
                cell.alignment = Alignment(horizontal="right" if j > 1 else "left")
                if i > 2 and j > 1 and (number := re.fullmatch(r"-?[\d,]*\d(\.\d+)?", text)):
                    cell.value = float(text.replace(",", ""))
                    cell.number_format = "#,##0" + re.sub(r"\d", "0", number[1] or "")
        for j in range(len(rows[0])):
            longest = max(len(row[j]) for row in rows if len(row) > max(j, 1) or row is rows[0])
            sheet.column_dimensions[get_column_letter(j + 1)].width = min(60, longest + 3)
    if tables:
        book.remove(book.worksheets[0])
    book.save(path)
