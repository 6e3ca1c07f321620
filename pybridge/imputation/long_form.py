"""Imputations as one long table, which is how mice and Stata exchange them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from pybridge.data.cleaning import with_text_names
from pybridge.data.declarations import Declarations, spell
from pybridge.data.reading import read
from pybridge.data.table import Table
from pybridge.data.writing import write_table
from pybridge.errors import DataError, listed, require_known
from pybridge.files import PathLike
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import ColumnPlan, Plan
from pybridge.limits import require_room

_WRITTEN = {"mice": (".imp", ".id"), "stata": ("mi_m", "mi_id")}
_READ = (*_WRITTEN.values(), ("_mi_m", "_mi_id"), ("_mj", "_mi"))


def to_long(imputed: Imputations, style: str) -> pd.DataFrame:
    require_known(style, _WRITTEN, "style")
    table, (number, row) = imputed.table, _WRITTEN[style]
    if taken := [name for name in (number, row) if name in table.names]:
        raise DataError(f"The long form needs the column name {listed(taken)}; rename yours.")
    size = 2 * (imputed.m + 1) * table.frame.memory_usage().sum()
    require_room("The long form", size, "Save the imputations instead.")
    long = pd.concat([table.frame, *imputed], ignore_index=True)
    for column in table.columns(imputed.plan.columns):
        if column.levels and long[column.name].dtype.kind in "biuf":  # codes declared to be levels
            words = long[column.name].astype(object).map(spell, na_action="ignore")
            long[column.name] = pd.Categorical(words, column.levels, column.kind == "ordinal")
    long.insert(0, number, np.repeat(np.arange(imputed.m + 1), table.rows))
    long.insert(1, row, np.tile(np.arange(1, table.rows + 1), imputed.m + 1))
    return table.known.attached_to(long)


def export(imputed: Imputations, path: PathLike, style: str | None, force: bool) -> None:
    style = style or ("stata" if Path(path).suffix.lower() == ".dta" else "mice")
    clash = [c.name for c in imputed.table.columns(imputed.plan.columns) if "NA" in c.levels]
    if clash and style == "mice" and Path(path).suffix.lower() in (".csv", ".tsv"):
        raise DataError(
            f"R would read the level 'NA' of {listed(clash)} as missing. Export to .rds or "
            ".parquet, or rename it."
        )
    write_table(
        to_long(imputed, style),
        path,
        imputed.source,
        missing="NA" if style == "mice" else "",
        kind="long table",
        force=force,
    )


def is_long_form(data: pd.DataFrame) -> bool:
    return any(number in data and row in data for number, row in _READ)


def from_long(
    long: pd.DataFrame | PathLike, *, imputation: str | None = None, id: str | None = None
) -> Imputations:
    """Imputations made elsewhere, from a long table or file whose imputation 0 is the data.

    The columns of mice's complete(imp, "long", include = TRUE) and of Stata's flong style are
    recognised. Otherwise name the `imputation` number's column and the row's `id`.
    """
    data = with_text_names(long if isinstance(long, pd.DataFrame) else read(long))
    number, row = next((pair for pair in _READ if pair[0] in data), _READ[0])
    number, row = imputation or number, id or row
    for name in (number, row):
        require_known(name, data.columns, "column")
    known = Declarations.of(data)
    if data[[number, row]].isna().any(axis=None) or not (data[number] == 0).any():
        raise DataError(
            f"Every row needs its '{number}' and '{row}', and '{number}' 0 must hold the "
            "incomplete data: in R use include = TRUE."
        )
    parts = [
        part.set_index(row).drop(columns=[number, "_mi_miss"], errors="ignore")
        for _, part in data.groupby(number)
    ]
    original = parts[0]
    for part in parts:
        if (
            not part.index.is_unique
            or len(part) != len(original)
            or not part.index.isin(original.index).all()
        ):
            raise DataError(
                f"Each imputation must hold every '{row}' exactly once; in Stata use mi convert "
                "flong."
            )
    if len(parts) < 2:
        raise DataError("The table holds the incomplete data but no imputation.")
    parts = [part.reindex(original.index) for part in parts[1:]]
    table = Table(known.attached_to(original.reset_index(drop=True)))
    cells = {}
    for name in table.names:
        given = original[name].notna().to_numpy()
        if any((part[name][given] != original[name][given]).fillna(True).any() for part in parts):
            raise DataError(
                f"Observed values of '{name}' differ between imputations, so these are not "
                "imputations of one data set."
            )
        imputed = pd.concat([part[name][~given] for part in parts])
        if imputed.notna().any():
            cells[name] = _coded(imputed, table, name).reshape(len(parts), -1)
    steps = tuple(ColumnPlan(name, "imported") for name in cells)
    return Imputations(
        table=table,
        m=len(parts),
        cells=cells,
        plan=Plan(steps, tuple(cells), imported=True),
        traces={},
        iterations=None,
        seed=None,
        **table.origin,
    )


def _coded(imputed: pd.Series, table: Table, name: str) -> np.ndarray:
    column = table[name]
    if column.numeric:
        return imputed.to_numpy(float, na_value=np.nan)
    words = imputed.astype(object).map(spell, na_action="ignore")
    codes = words.map({level: float(j) for j, level in enumerate(column.levels)})
    if (unknown := words.notna() & codes.isna()).any():
        raise DataError(
            f"'{name}' is imputed with {listed(words[unknown].unique())}, which no observed row "
            "has."
        )
    return codes.to_numpy(float, na_value=np.nan)
