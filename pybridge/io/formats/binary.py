"""Workbooks and the files of Stata, SPSS and SAS, each through its library."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pybridge.data.declarations import Declarations, spell
from pybridge.data.identifiers import is_free_text, named_like_identifier
from pybridge.data.independence import numbers_imputations
from pybridge.errors import DataError, Notice, require_known
from pybridge.io.formats.grid import Layout, frame_from, joined_header
from pybridge.io.formats.value_labels import are_quantities
from pybridge.text import listed


def read_workbook(path: Path, layout: Layout) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if layout.sheet is None:  # A sheet of one column, beside a table, is a note.
            widths = {n: book.get_sheet_by_name(n, load_merged_cells=False).width for n in names}
            least = 2 if max(widths.values()) > 1 else 1
            names = [name for name in names if widths[name] >= least]
        chosen = book.get_sheet_by_name(
            choose_one(names, layout.sheet, "sheet"),
            load_merged_cells=path.suffix.lower() not in (".ods", ".xlsb"),
        )
        cells = chosen.to_python(skip_empty_area=False)
        merged = chosen.merged_cell_ranges or []
    rows = [[_cell(value) for value in row] for row in cells]
    top, bottom = layout.header_span(rows)
    if below := [first for first, last in merged if bottom < first[0] < last[0]]:
        raise DataError(
            f"Cells are merged downwards from row {below[0][0] + 1}, which would read as missing "
            "values. Unmerge and fill them."
        )
    if bottom == len(rows) - 1:
        raise DataError("The sheet has a header but no rows.")
    by_column = zip(*rows[bottom + 1 :], strict=True)
    columns = [pa.chunked_array([column], pa.large_string()) for column in by_column]
    header = joined_header(rows[top : bottom + 1])
    return frame_from(rows[: bottom + 1], top, header, columns, layout)


def read_labelled(path: Path, reader: str, layout: Layout) -> pd.DataFrame:
    """Stata, SPSS and SAS. Their declared missing values arrive as missing."""
    import pyreadstat

    options = {"encoding": layout.encoding} if layout.encoding else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about names that it has made distinct
        data, meta = getattr(pyreadstat, reader)(str(path), **options)
        formats, notices = _formats(_catalog(path, layout), options, layout.catalog is not None)
    words = {
        name: formats.get(str(kind).upper().rstrip("0123456789."))  # without its width
        for name, kind in meta.original_variable_types.items()
    }
    words |= meta.variable_value_labels
    codes = {name: in_code_order(labels) for name, labels in words.items() if labels}
    types = {
        name: measure
        for name, measure in meta.variable_measure.items()
        if measure in ("nominal", "ordinal")
        and not (named_like_identifier(name) or numbers_imputations(name))
        and _categorical(data[name], codes.get(name, {}))
    }
    labels = {name: text for name, text in meta.column_names_to_labels.items() if text}
    return Declarations(types=types, labels=labels, codes=codes).noting(notices).attached_to(data)


def _catalog(path: Path, layout: Layout) -> Path | None:
    """SAS keeps value labels apart: in the file given, or by custom in one beside the data."""
    if layout.catalog:
        if not (given := Path(layout.catalog).expanduser()).is_file():
            raise DataError(f"There is no catalogue '{layout.catalog}'.")
        return given
    if path.suffix.lower() != ".sas7bdat":
        return None
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((file for file in beside if file.is_file()), None)


def _formats(
    catalog: Path | None, options: Mapping[str, str], asked: bool
) -> tuple[dict[str, Any], list[Notice]]:
    """A catalogue's value labels, by the name of their format."""
    import pyreadstat

    if catalog is None:
        return {}, []
    try:
        formats = pyreadstat.read_sas7bcat(str(catalog), **options)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        fact = f"The catalogue '{catalog.name}' cannot be read ({error}), so codes have no labels."
        if asked:
            raise DataError(fact) from error
        return {}, [Notice("unreadable_catalogue", fact)]
    notice = Notice("catalogue", f"Any value labels are from the catalogue '{catalog.name}'.")
    return {name.upper(): labels for name, labels in formats.items()}, [notice]


def _categorical(column: pd.Series, labels: Mapping[str, str]) -> bool:
    """Whether to believe SPSS's measure, which it also gives unasked to ids, text and flags."""
    counts = column.value_counts()
    if column.dtype.kind not in "iuf":
        return bool(labels)
    if labels:
        return not are_quantities(labels) and not is_free_text(column.name, counts.to_numpy())
    whole = (counts.index % 1 == 0).all()
    return bool(whole and len(counts) > 2 and not is_free_text(column.name, counts.to_numpy()))


def in_code_order(labels: Mapping[Any, str]) -> dict[str, str]:
    """Numbers before letters, which in Stata and SAS are kinds of missing value."""
    codes = sorted(labels, key=lambda code: (isinstance(code, str), code))
    return {spell(code): str(labels[code]) for code in codes}


def choose_one(names: list[str], chosen: str | int | None, what: str) -> str:
    if chosen is None:
        if not names:
            raise DataError(f"The file has no {what} with data in it.")
        if len(names) > 1:
            raise DataError(
                f"The file has more than one {what}: {listed(names)}. Choose with --sheet "
                "(sheet= in pb.read)."
            )
        return names[0]
    if isinstance(chosen, int) and 0 <= chosen < len(names):
        return names[chosen]
    require_known(chosen, names, what)
    return str(chosen)


def _cell(value: Any) -> str:
    """A stored number is written so that no one could take its point for a thousands separator."""
    if isinstance(value, bool):
        return str(value).upper()
    text = spell(value)
    three_decimals = isinstance(value, float) and text[-4:-3] == "." and "e" not in text
    return f"{text}0" if three_decimals else text
