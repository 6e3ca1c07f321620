"""pb.from_long: imputations that another program made, from one long table."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from pybridge.data.cleaning import with_text_names
from pybridge.data.columns import Column
from pybridge.data.declarations import Declarations, spell
from pybridge.data.independence import STACKS, imputation_number
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice, require_known
from pybridge.files import PathLike
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import ColumnPlan, Plan
from pybridge.io.reading import read
from pybridge.numerics.linalg import Array
from pybridge.text import listed


def is_long_form(data: pd.DataFrame) -> bool:
    return imputation_number(data, Declarations.of(data)) is not None


def from_long(
    long: pd.DataFrame | PathLike, *, imputation: str | None = None, id: str | None = None
) -> Imputations:
    """Imputations made elsewhere, from a long table or file. Imputation 0, if any, is the data.

    The stacks of mice, Stata (flong and mlong), SPSS and SAS are recognised. Otherwise name the
    `imputation` number's column and the row's `id`; without an id, rows are matched by order.

    >>> pb.from_long(pb.impute(pb.demo_cohort(), m=2, seed=1).long()).m
    2
    """
    data = with_text_names(long if isinstance(long, pd.DataFrame) else read(long))
    known = Declarations.of(data)
    number = (
        imputation
        or imputation_number(data, known)
        or next((n for n in STACKS if n in data), ".imp")
    )
    require_known(number, data.columns, "column")
    row = id or STACKS.get(number)
    if id:
        require_known(id, data.columns, "column")
    original, parts = _split(data, number, row if row in data else None)
    varying = {name: _varying(name, parts) for name in parts[0]}
    notices = []
    if original is None:
        original = _common(parts, varying)
        fact = (
            f"There is no '{number}' 0, so the cells that differ between imputations count as the "
            "missing ones. Pooling is exact, but counts of missing values may be too low."
        )
        notices.append(Notice("no_original_data", fact))
    changed = [name for name in original if _changed(original[name], varying[name], parts[0][name])]
    if len(changed) > len(original.columns) / 2:
        raise DataError(
            f"Observed values of {listed(changed)} differ between imputations, so these are not "
            "imputations of one data set, or their rows are in different orders."
        )
    if changed:
        fact = (
            f"Observed values of {listed(changed)} differ between imputations, as when a column is "
            "computed afterwards. Each imputation's own are used."
        )
        notices.append(Notice("computed_columns", fact, "", tuple(changed)))
    # A column that the incomplete data lack takes its type from the first imputation.
    lacking = [name for name in original if original[name].isna().all() and parts[0][name].count()]
    original = original.assign(**{name: parts[0][name] for name in lacking})
    table = Table(known.attached_to(original)).disclosed()
    cells, computed = {}, {}
    for name in table.names:
        missing_rows = original[name].isna().to_numpy()
        if name in changed or name in lacking:
            computed[name] = _coded([part[name] for part in parts], table[name])
        if any(part[name][missing_rows].count() for part in parts):
            cells[name] = _coded([part[name][missing_rows] for part in parts], table[name])
    steps = tuple(ColumnPlan(name, "imported") for name in cells)
    return Imputations(
        table=table,
        m=len(parts),
        cells=cells,
        computed=computed,
        plan=Plan(steps, tuple(cells | computed), imported=True),
        traces={},
        iterations=None,
        seed=None,
        notices=tuple(notices),
        **table.origin,
    )


def _split(
    data: pd.DataFrame, number: str, row: str | None
) -> tuple[pd.DataFrame | None, list[pd.DataFrame]]:
    """The incomplete data, if they are there, and each imputation with its rows in their order."""
    keys = [number, *filter(None, [row])]
    if data[keys].isna().any(axis=None):
        raise DataError(f"Every row needs its {listed(keys)}.")
    groups = {
        key: part.set_index(row) if row else part.reset_index(drop=True)
        for key, part in data.groupby(number, observed=True)
    }
    # SPSS labels imputation 0 "Original data".
    zero = next((key for key in groups if re.fullmatch("0|(?i:original.*)", spell(key))), None)
    original = groups.pop(zero, None)
    if not groups:
        raise DataError("The table holds the incomplete data but no imputation.")
    parts = list(groups.values())
    rows = (parts[0] if original is None else original).index
    # Stata's mlong repeats only the incomplete rows.
    partial = row is not None and original is not None and number != ".imp"
    wanted = rows.intersection(parts[0].index) if partial else rows
    for part in parts:
        exact = len(part) == len(wanted) and part.index.is_unique and part.index.isin(wanted).all()
        if not (exact and rows.is_unique):
            raise DataError(f"Each imputation must hold every {row or 'row'} exactly once.")
    if original is not None and len(wanted) < len(rows):
        parts = [pd.concat([original.drop(index=wanted), part]) for part in parts]

    def aligned(part: pd.DataFrame) -> pd.DataFrame:
        cells = part.reindex(rows).drop(columns=[number, "_mi_miss"], errors="ignore")
        return cells.reset_index(drop=True)

    return None if original is None else aligned(original), list(map(aligned, parts))


def _differs(first: pd.Series, second: pd.Series) -> Array:
    same = (first == second).fillna(False) | (first.isna() & second.isna())
    return ~same.to_numpy(bool)


def _varying(name: str, parts: list[pd.DataFrame]) -> Array:
    """Marks the cells that are not the same in every imputation."""
    return np.logical_or.reduce([_differs(parts[0][name], part[name]) for part in parts])


def _common(parts: list[pd.DataFrame], varying: dict[str, Array]) -> pd.DataFrame:
    """What all imputations share. A column that varies throughout was computed afterwards."""
    return pd.DataFrame(
        {
            name: cells if varying[name].all() else cells.mask(varying[name])
            for name, cells in parts[0].items()
        }
    )


def _changed(original: pd.Series, varying: Array, first: pd.Series) -> bool:
    return bool((original.notna() & (varying | _differs(original, first))).any())


def _coded(imputations: list[pd.Series], column: Column) -> Array:
    """(m, cells): numbers, or positions among the levels."""
    imputed = pd.concat(imputations)
    if column.numeric:
        return imputed.to_numpy(float, na_value=np.nan).reshape(len(imputations), -1)
    words = imputed.astype(object).map(spell, na_action="ignore")
    codes = words.map({level: float(j) for j, level in enumerate(column.spellings)})
    if (unknown := words.notna() & codes.isna()).any():
        raise DataError(
            f"'{column.name}' is imputed with {listed(words[unknown].unique())}, which no observed "
            "row has. If it is a category, declare it nominal."
        )
    return codes.to_numpy(float, na_value=np.nan).reshape(len(imputations), -1)
