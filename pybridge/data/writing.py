"""Writing tables whole or not at all, with text that stays text in a spreadsheet."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from pybridge.errors import DataError, listed
from pybridge.files import TABLE_ENDINGS, PathLike, atomic

_FORMULA = re.compile(
    r"^(?=[=@\t\r]|[+-].*[A-Za-z(|!])(?![+-][\d.]+[eE][+-]?\d+$|-[\d.,]+ to [-\d.,]+$)"
)


def write_table(
    frame: pd.DataFrame,
    path: PathLike,
    source: str | None = None,
    *,
    missing: str = "",
    encoding: str = "utf-8",
    kind: str | None = None,
    force: bool = False,
) -> None:
    ending = Path(path).suffix.lower()
    if ending not in TABLE_ENDINGS:
        raise DataError(f"Cannot write a table to '{path}': use {listed(TABLE_ENDINGS, quote='')}.")
    with atomic(path, source, kind=kind, force=force) as scratch:
        frame = frame.copy(deep=False)
        frame.attrs = {}
        if ending == ".parquet":
            frame.to_parquet(scratch, index=False)
        elif ending == ".dta":
            _for_stata(frame).to_stata(scratch, write_index=False, version=118)
        else:
            separator = "\t" if ending == ".tsv" else ","
            _defused(frame).to_csv(
                scratch, sep=separator, index=False, na_rep=missing, encoding=encoding
            )


def _defused(frame: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe stops a spreadsheet from running a cell such as =cmd()."""

    def defuse(cell: object) -> object:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    for j in (j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"):
        words = {word: defuse(word) for word in frame.iloc[:, j].dropna().unique()}
        if any(word != safe for word, safe in words.items()):
            frame.isetitem(j, frame.iloc[:, j].astype(object).map(words))
    return frame.rename(columns=defuse)


def _for_stata(frame: pd.DataFrame) -> pd.DataFrame:
    """Names as Stata allows them, and text as labelled codes, which `mi` can register."""
    names = [re.sub(r"\W|^(?=\d)", "_", str(name))[:32] for name in frame.columns]
    if len(set(names)) < len(names):
        raise DataError("Two column names become the same in Stata's spelling; rename one.")
    for name, column in frame.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            frame[name] = column.dt.tz_localize(None)
        elif column.dtype.kind == "m" or (column.dtype.kind in "iu" and column.abs().max() > 2**53):
            frame[name] = column.astype("str")
        elif column.dtype.kind in "biuf" and column.dtype != "int64":
            frame[name] = column.to_numpy(float, na_value=float("nan"))
    for name in frame.columns[[dtype.kind in "OU" for dtype in frame.dtypes]]:
        words = frame[name].astype("category").cat.rename_categories(str)
        frame[name] = (
            words if len(words.cat.categories) <= 500 else frame[name].astype("str").fillna("")
        )
    return frame.set_axis(names, axis=1)
