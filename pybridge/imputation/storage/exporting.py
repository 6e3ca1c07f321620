"""Imputations as one long table, which is how mice and Stata take them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.data.declarations import spell
from pybridge.data.independence import STACKS
from pybridge.errors import DataError, require_known
from pybridge.files import PathLike
from pybridge.io.writing import write_data
from pybridge.limits import require_room
from pybridge.text import listed

if TYPE_CHECKING:
    from pybridge.imputation.imputations import Imputations

_WRITTEN = {"mice": ".imp", "stata": "mi_m"}


def long_table(imputed: Imputations, style: str) -> pd.DataFrame:
    require_known(style, _WRITTEN, "style")
    table = imputed.table
    number = _WRITTEN[style]
    row = STACKS[number]
    if taken := [name for name in (number, row) if name in table.names]:
        raise DataError(f"The long form needs the column name {listed(taken)}; rename yours.")
    size = 2 * (imputed.m + 1) * imputed.frame.memory_usage().sum()
    require_room("The long form", size, "Save the imputations instead.")
    long = pd.concat([imputed.frame, *imputed], ignore_index=True)
    for column in table.columns(imputed.plan.columns):
        if column.levels and long[column.name].dtype.kind in "biuf":  # codes declared to be levels
            words = long[column.name].astype(object).map(spell, na_action="ignore")
            long[column.name] = pd.Categorical(words, column.spellings, column.kind == "ordinal")
    long.insert(0, number, np.repeat(np.arange(imputed.m + 1), table.rows))
    long.insert(1, row, np.tile(np.arange(1, table.rows + 1), imputed.m + 1))
    return imputed.declarations.attached_to(long)


def export_long(imputed: Imputations, path: PathLike, style: str | None, force: bool) -> None:
    style = style or ("stata" if Path(path).suffix.lower() == ".dta" else "mice")
    clash = [c.name for c in imputed.table.columns(imputed.plan.columns) if "NA" in c.spellings]
    if clash and style == "mice" and Path(path).suffix.lower() in (".csv", ".tsv"):
        raise DataError(
            f"R would read the level 'NA' of {listed(clash)} as missing. Export to .rds or "
            ".parquet, or rename it."
        )
    write_data(
        long_table(imputed, style),
        path,
        imputed.source,
        missing="NA" if style == "mice" else "",
        kind="long table",
        force=force,
    )
