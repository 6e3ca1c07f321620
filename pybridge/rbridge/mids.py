"""Imputations as a real `mids` object of mice, in an .rds file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.errors import DataError
from pybridge.files import PathLike, atomic
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.long_form import from_long
from pybridge.rbridge.session import Session


def write_mids(imputed: Imputations, path: PathLike, *, force: bool = False) -> None:
    """In R, readRDS(path) then works with complete(), with() and pool(). Needs R."""
    table, long = imputed.table, imputed.long()
    columns: dict[str, Any] = {name: long[name].to_numpy(float) for name in (".imp", ".id")}
    levels, ordered = {}, []
    for number, name in enumerate(table.names):
        safe, column = (
            f"v{number}",
            table[name] if name in (*imputed.plan.columns, *imputed.cells) else None,
        )
        if column is not None:
            completions = np.broadcast_to(
                imputed.stack(name, range(imputed.m)), (imputed.m, table.rows)
            )
            columns[safe] = np.append(column.values, completions)
        elif long[name].dtype.kind in "biuf":
            columns[safe] = long[name].to_numpy(float, na_value=np.nan)
        else:
            columns[safe] = long[name].astype("str").to_numpy(object)
        levels[safe] = np.array(column.levels if column else (), str)
        ordered.append(bool(column and column.kind == "ordinal"))
    with atomic(path, imputed.source, kind="mids", force=force) as scratch, Session() as session:
        arguments = {"long": columns, "titles": table.names, "levels": levels, "ordered": ordered}
        session.call("mids", "write_mids", arguments | {"path": str(scratch)})


def read_mids(path: PathLike) -> Imputations:
    """Imputations that mice made and saveRDS wrote. Needs R."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    with Session() as session:
        reply = session.call("mids", "read_mids", {"path": str(file)})
    data = {}
    for name, cells, levels, ordered in zip(
        reply["titles"], reply["columns"], reply["levels"], reply["ordered"], strict=True
    ):
        if levels:
            codes = np.nan_to_num(np.array(cells, float), nan=-1).astype(int)
            data[name] = pd.Series(pd.Categorical.from_codes(codes, levels, bool(ordered)))
        else:
            data[name] = pd.Series(
                cells, dtype="str" if any(isinstance(c, str) for c in cells) else float
            )
    long, copies = pd.DataFrame(data), int(reply["m"][0]) + 1
    long[".imp"], long[".id"] = np.divmod(np.arange(len(long)), len(long) // copies)
    return replace(from_long(long), source=str(file))
