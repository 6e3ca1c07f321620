"""A typed column, and the rules that give each column its type."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.data.audit import number_faults, stray_fault
from pybridge.data.cells import Cells
from pybridge.data.cleaning import as_text
from pybridge.data.declarations import Declarations, spell
from pybridge.data.identifiers import (
    is_date_number,
    is_free_text,
    is_serial_number,
    named_like_identifier,
)
from pybridge.errors import DataError, LimitError, require_known
from pybridge.limits import MAX_LEVELS
from pybridge.numerics.linalg import Array

MODELLED = ("continuous", "binary", "nominal", "ordinal")
UNMODELLED = {
    "identifier": "an identifier",
    "date": "a date",
    "text": "free text",
    "constant": "constant",
    "empty": "empty",
    "sparse": "nearly empty",
}


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: str
    values: Array
    """Numbers, or for anything else codes from 0. NaN is missing."""
    levels: tuple[str, ...] = ()
    """The words behind a factor's codes."""
    numeric: bool = True
    label: str = ""

    @cached_property
    def missing(self) -> Array:
        return np.isnan(self.values)

    @cached_property
    def holes(self) -> Array:
        return np.flatnonzero(self.missing)

    @cached_property
    def support(self) -> Array:
        """The values that a discrete column takes."""
        return np.unique(self.values[~self.missing])

    @property
    def modelled(self) -> bool:
        return self.kind in MODELLED

    @property
    def width(self) -> int:
        return len(self.levels) - 1 if self.levels else 1

    def encode(self, values: Array) -> Array:
        """Values (..., n) as terms (..., width, n): the number, or an indicator per later level."""
        if not self.levels:
            return values[..., None, :]
        hit = values[..., None, :] == np.arange(1, len(self.levels))[:, None]
        return np.where(np.isnan(values)[..., None, :], np.nan, hit)

    def word(self, value: float) -> str:
        """A value as the user wrote it."""
        return self.levels[int(value)] if self.levels else spell(float(value))

    def value_of(self, word: object) -> float:
        words = [self.word(value) for value in self.support]
        require_known(spell(word), words, f"level of '{self.name}' called")
        return self.support[words.index(spell(word))]

    def with_values(self, values: Array) -> Column:
        return replace(self, values=values)

    def rechecked(self) -> Column:
        """After a change of rows, the column may be constant or empty."""
        kind = _too_little(self.values[~self.missing], len(self.values))
        return replace(self, kind=kind) if kind in ("constant", "empty") else self


def type_column(name: str, series: pd.Series, known: Declarations) -> Column:
    """Type a cleaned column, or refuse it if a cell needs the user's decision."""
    declared = known.types.get(name)
    stored_as_factor = isinstance(series.dtype, pd.CategoricalDtype)
    if series.dtype.kind in "biuf" or (stored_as_factor and declared == "continuous"):
        column = _numbers(name, series, declared, known.real.get(name, []))
    elif stored_as_factor or as_text(series) is not None:
        column = _words(name, series, declared)
    elif series.dtype.kind == "c":
        raise DataError(f"'{name}' holds complex numbers; leave it out.")
    else:
        column = Column(name, "date", _codes(series)[0], numeric=False)
    if declared == "binary" and column.modelled and len(column.support) != 2:
        raise DataError(f"'{name}' is declared binary but has {len(column.support)} values.")
    if len(column.levels) > MAX_LEVELS:
        raise LimitError(
            f"'{name}' has {len(column.levels):,} levels; the limit is {MAX_LEVELS}. Its "
            f"indicators alone would need {len(column.levels) * len(series) * 8e-6:,.0f} MB of "
            "memory. Group the levels, or leave the column out."
        )
    return replace(column, label=known.labels.get(name, ""))


def _numbers(name: str, series: pd.Series, declared: str | None, real: list[str]) -> Column:
    try:
        values = series.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(f"'{name}' is declared continuous but holds words.") from None
    seen = values[~np.isnan(values)]
    if declared == "identifier" or (not declared and seen.size and is_serial_number(name, seen)):
        return Column(name, "identifier", values)
    if not declared and seen.size and is_date_number(name, seen):
        return Column(name, "date", values)
    if seen.size and (faults := number_faults(name, values, seen, real)):
        raise DataError("\n".join(faults))
    if declared in ("nominal", "ordinal"):
        codes, distinct = _codes(series)
        return _factor(name, codes, [spell(level) for level in distinct.tolist()], declared)
    if kind := _too_little(seen, len(values)):
        return Column(name, kind, values)
    two = declared != "continuous" and bool(((seen == seen.min()) | (seen == seen.max())).all())
    return Column(name, "binary" if two else "continuous", values)


def _words(name: str, series: pd.Series, declared: str | None) -> Column:
    codes, distinct = _codes(series)
    stored_as_factor = isinstance(series.dtype, pd.CategoricalDtype)
    if declared == "identifier":
        return Column(name, "identifier", codes, numeric=False)
    if declared in (None, "continuous"):
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
        if not stored_as_factor and (declared or any(map(str.isdigit, "".join(distinct[:2000])))):
            cells = Cells(as_text(series))
            if cells.dates:
                return Column(name, "date", codes, numeric=False)
            coded = cells.zero_padded or named_like_identifier(name)
            if declared or (cells.mostly_numbers and not coded):
                raise DataError(stray_fault(name, cells))
        if is_free_text(name, counts):
            sentences = np.mean([" " in str(word) for word in distinct[:200]]) > 0.5
            return Column(name, "text" if sentences else "identifier", codes, numeric=False)
    levels = [spell(level) for level in distinct.tolist()]
    if not stored_as_factor:
        order = sorted(range(len(levels)), key=lambda i: (levels[i].casefold(), levels[i]))
        codes = np.append(np.argsort(order), np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        levels = [levels[i] for i in order]
    ordered = stored_as_factor and series.cat.ordered
    return _factor(name, codes, levels, declared or ("ordinal" if ordered else "nominal"))


def _factor(name: str, codes: Array, levels: list[str], kind: str) -> Column:
    too_little = _too_little(codes[~np.isnan(codes)], len(codes))
    kind = too_little or ("binary" if len(levels) == 2 else kind)
    return Column(name, kind, codes, tuple(levels), numeric=False)


def _codes(series: pd.Series) -> tuple[Array, pd.Index]:
    codes, distinct = series.factorize(sort=True)
    return np.where(codes < 0, np.nan, codes), distinct


def _too_little(seen: Array, rows: int) -> str | None:
    if not seen.size:
        return "empty"
    if seen.size < min(10, rows / 4):
        return "sparse"
    constant = np.ptp(seen) <= 1e-15 * abs(seen[0])  # 0.1 + 0.2 and 0.3 are one value
    return "constant" if constant else None
