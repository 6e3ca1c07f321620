"""pb.read: any supported file as a cleaned DataFrame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.data.cells import Cells
from pybridge.data.cleaning import Dialect, as_text, with_text_names
from pybridge.data.declarations import (
    EVERY_COLUMN,
    Declarations,
    Missing,
    Values,
    numbers_among,
)
from pybridge.errors import DataError, PybridgeError
from pybridge.files import IMPUTATIONS_ENDING, PathLike, companion_of, digest_of
from pybridge.io.codebook_file import describes, load_codebook
from pybridge.io.declaring import declared
from pybridge.io.formats.binary import read_labelled, read_workbook
from pybridge.io.formats.closing import refuse_summary_rows
from pybridge.io.formats.delimited import read_delimited
from pybridge.io.formats.grid import Layout
from pybridge.io.formats.r_files import read_r
from pybridge.io.statements import Statement
from pybridge.limits import require_room
from pybridge.text import listed

_EXPANSION = 5  # bytes of memory for each byte of the file
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_FILES = (".rds", ".rdata", ".rda")
_PARQUET = (".parquet", ".pq")
_LABELLED = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read(
    path: PathLike,
    *,
    codebook: PathLike | None = None,
    missing: Missing = None,
    real: Values = None,
    types: Values = None,
    labels: Mapping[str, str] | None = None,
    independent: bool | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    header: int | Sequence[int] | None = None,
    footer: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    catalog: PathLike | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Stata, SPSS, SAS, Parquet or R data, chosen by the file's ending.

    `codebook`, `missing`, `real`, `types`, `labels` and `independent` are as in `declare`. The
    rest are needed only when a message asks for them, or a guess is wrong:

    sheet: a worksheet, or a data frame in an .RData file.
    header: the row with the names, counted from 1 as in a spreadsheet; or [first, last] where the
        header has several rows.
    footer: how many closing rows are not patients; 0 if none.
    delimiter, decimal, encoding: of a text file.
    catalog: SAS's value labels, unless they lie beside the data as NAME.sas7bcat or
        formats.sas7bcat.

    What was repaired shows as notices on the results that use the column.

    >>> with open("ward.csv", "w") as file:
    ...     print("age;bmi", "71;24,5", "64;-99", "80;31,2", sep="\\n", file=file)
    >>> pb.read("ward.csv", missing={"bmi": [-99]})["bmi"].tolist()
    [24.5, nan, 31.2]
    """
    file = _existing(path)
    described = load_codebook(codebook)
    catalog = str(Path(catalog).expanduser().resolve()) if catalog else None
    header = list(header) if isinstance(header, tuple | range) else header
    layout = Layout(sheet, delimiter, header, footer, decimal, encoding, catalog)
    by_column = {"missing": missing, "real": real, "types": types, "labels": labels}
    return _read(file, described, layout, independent=independent, **by_column)


def read_like(path: PathLike, model: pd.DataFrame) -> pd.DataFrame:
    """A second file, under whatever was declared for the columns that it shares with `model`."""
    declarations = Declarations.of(model)
    options = declarations.options
    file = _existing(path)
    codebook = replace(load_codebook(options.get("codebook")), layout={})
    alike = declarations.source and Path(declarations.source).suffix == file.suffix
    keys = ("decimal", "encoding", "delimiter", "catalog") if alike else ("decimal",)
    layout = Layout(**{key: value for key, value in declarations.layout.items() if key in keys})
    read_with = partial(_read, file, codebook, layout, independent=options.get("independent"))
    data = read_with()
    names = {*data.columns, EVERY_COLUMN}
    shared = {
        key: {name: value for name, value in options.get(key, {}).items() if name in names}
        for key in ("missing", "real")
    }
    return read_with(**shared) if any(shared.values()) else data


def _existing(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    return file


def _read(file: Path, codebook: Statement, layout: Layout, **arguments: Any) -> pd.DataFrame:
    """`layout` and `arguments` are the user's, which overrule the codebook."""
    options = {key: value for key, value in asdict(layout).items() if value is not None}
    settings = codebook.layout | options
    layout = Layout(**settings)
    require_room(f"Reading '{file.name}'", _EXPANSION * file.stat().st_size, "Save fewer columns.")
    try:
        data, dialect = _load(file, layout)
    except (PybridgeError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise DataError(f"'{file.name}' cannot be read as a {file.suffix} file: {error}") from error
    data = with_text_names(data)
    digest = digest_of(file)
    declarations = replace(
        Declarations.of(data), source=str(file.resolve()), digest=digest, layout=settings
    )
    declarations.given(**options).attached_to(data)
    if not codebook.source and describes(companion_of(file), digest):
        codebook = replace(load_codebook(companion_of(file)), source=None)
    if dialect is None:
        _keep_text(data, declarations)
    data = declared(data, dialect, codebook, Statement.of(data.columns, **arguments))
    if dialect and layout.footer is None:
        refuse_summary_rows(data)
    return data


def _load(file: Path, layout: Layout) -> tuple[pd.DataFrame, Dialect | None]:
    ending = file.suffix.lower()
    if ending == IMPUTATIONS_ENDING:
        raise DataError(
            f"'{file.name}' holds imputations, and one data set is needed here. "
            "`fit` and `pb.load` read imputations."
        )
    if ending in _WORKBOOKS:
        _refuse(layout, ending, "delimiter", "catalog")
        return read_workbook(file, layout), Dialect(layout.decimal)
    if ending not in (*_R_FILES, *_LABELLED, *_PARQUET):
        _refuse(layout, ending, "sheet", "catalog")
        return read_delimited(file, layout)
    _refuse(layout, ending, "delimiter", "header", "footer")
    if ending not in (".sas7bdat", ".xpt"):
        _refuse(layout, ending, "catalog")
    if ending in _R_FILES:
        return read_r(file, layout), None
    _refuse(layout, ending, "sheet")
    if ending == ".por":
        _refuse(layout, ending, "encoding")
    if ending in _LABELLED:
        return read_labelled(file, _LABELLED[ending], layout), None
    return pd.read_parquet(file), None


def _refuse(layout: Layout, ending: str, *options: str) -> None:
    if given := [option for option in options if getattr(layout, option) is not None]:
        raise DataError(f"A {ending} file has no {listed(given, quote='')} to choose.")


def _keep_text(data: pd.DataFrame, declarations: Declarations) -> None:
    """Where a file has types, digits stored as text are categories, as a site's 701 is."""
    for name, dtype in data.dtypes.items():
        if dtype.kind not in "OU" or name in declarations.codes or dtype == "category":
            continue
        if (text := as_text(data[name])) is not None and Cells(text).mostly_numbers:
            words = pd.Series(pd.array(text, dtype="str"), index=data.index)
            levels = sorted(words.dropna().unique(), key=lambda w: (numbers_among([w]), w))
            data[name] = words.astype(pd.CategoricalDtype(levels))
