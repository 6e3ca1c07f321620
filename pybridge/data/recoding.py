"""New rows, with the types and level codes of the table that a model was fitted to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.data.audit import CODES
from pybridge.data.columns import Column, map_codes
from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.text import listed


def coded_like(data: pd.DataFrame, model: Table, names: list[str]) -> Table:
    table = Table(data)
    fitted = model.columns(names)
    types = {column.name: "nominal" if column.levels else "continuous" for column in fitted}
    real = {
        column.name: _codes_within_reach(column) + model.declarations.real.get(column.name, [])
        for column in fitted
    }
    stated = table.declarations
    table.declarations = replace(stated, types=stated.types | types, real=real | stated.real)
    return table.with_columns(map(_recoded, table.columns(names), fitted))


def _codes_within_reach(column: Column) -> list[str]:
    """What looks like a code for a missing value is judged by the rows fitted, not the new ones."""
    low, high = column.support[[0, -1]]
    near = (code for code in CODES.tolist() if low - (high - low) <= code <= high + (high - low))
    return [spell(code) for code in near if code >= 0 or low < 0]


def _recoded(new: Column, old: Column) -> Column:
    if not old.levels:
        return old.with_values(new.values)
    exact = {level: float(j) for j, level in enumerate(old.spellings)}
    folded = {level.casefold(): code for level, code in exact.items()}
    codes = {level: exact.get(level, folded.get(level.casefold())) for level in new.levels}
    if unknown := [level for level, code in codes.items() if code is None]:
        raise DataError(f"'{old.name}' has levels that the model never saw: {listed(unknown)}.")
    return old.with_values(map_codes(new.values, np.array(list(codes.values()), float)))
