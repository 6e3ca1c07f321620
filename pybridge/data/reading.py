"""pb.read: any supported file as a cleaned DataFrame."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.data.audit import refuse_closing_totals
from pybridge.data.cleaning import Dialect
from pybridge.data.declarations import Declarations, Values
from pybridge.data.declaring import declared
from pybridge.data.delimited import read_delimited
from pybridge.data.formats import read_labelled, read_r, read_workbook
from pybridge.errors import DataError, PybridgeError
from pybridge.files import PathLike
from pybridge.limits import require_room

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_FILES = (".rds", ".rdata", ".rda")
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
    missing: Values = None,
    real: Values = None,
    types: Values = None,
    labels: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Stata, SPSS, SAS, Parquet or R data, chosen by the file's ending.

    `missing`, `real`, `types` and `labels` are as in `declare`. `sheet` names a worksheet, or a
    data frame in an .RData file. `decimal` ("." or ",") and `encoding` are needed only when a
    message asks for them. What was repaired shows as notices on the results that use the column.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark is '.' or ',', not '{decimal}'.")
    require_room(f"Reading '{file.name}'", 5 * file.stat().st_size, "Save fewer columns.")
    try:
        data, dialect = _load(file, sheet, encoding)
    except (PybridgeError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise DataError(f"'{file.name}' cannot be read as a {file.suffix} file: {error}") from error
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    known = Declarations.of(data).given(sheet=sheet, decimal=decimal, encoding=encoding)
    replace(known, source=str(file.resolve()), digest=digest).attached_to(data)
    dialect = dialect and replace(dialect, decimal=decimal)
    data = declared(data, dialect, missing=missing, real=real, types=types, labels=labels)
    if dialect:
        refuse_closing_totals(data)
    return data


def read_like(path: PathLike, model: pd.DataFrame) -> pd.DataFrame:
    """A second file, under whatever was declared for the columns that it shares with `model`."""
    options = Declarations.of(model).options
    plain = {key: options[key] for key in ("decimal", "encoding") if key in options}
    data = read(path, **plain)
    shared: dict[str, Any] = {
        key: {name: value for name, value in options.get(key, {}).items() if name in data}
        for key in ("missing", "real")
    }
    return read(path, **plain, **shared) if any(shared.values()) else data


def _load(
    file: Path, sheet: str | int | None, encoding: str | None
) -> tuple[pd.DataFrame, Dialect | None]:
    ending = file.suffix.lower()
    if ending in _WORKBOOKS:
        return read_workbook(file, sheet), Dialect()
    if ending in _R_FILES:
        return read_r(file, sheet), None
    if sheet is not None:
        raise DataError(f"A {ending} file has no sheets to choose from.")
    if ending in _LABELLED:
        return read_labelled(file, _LABELLED[ending], encoding), None
    if ending in (".parquet", ".pq"):
        return pd.read_parquet(file), None
    return read_delimited(file, encoding)
