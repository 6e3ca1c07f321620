"""A typed column, and the rules that give each column its type."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.data.audit import Doubts, number_doubt, stray_doubt
from pybridge.data.cells import SAMPLED_WORDS, Cells
from pybridge.data.cleaning import as_text
from pybridge.data.declarations import Declarations, is_factor, spell
from pybridge.data.identifiers import (
    FEW,
    could_be_codes,
    is_date_number,
    is_free_text,
    is_serial_number,
    named_like_identifier,
    named_like_personal,
)
from pybridge.data.independence import positions_in, subjects_per_code
from pybridge.errors import DataError, LimitError, require_known
from pybridge.limits import MAX_LEVELS, SMALLEST_GROUP
from pybridge.numerics.linalg import Array
from pybridge.text import counted

MODELLED = ("continuous", "binary", "nominal", "ordinal")
UNMODELLED = {
    "identifier": "an identifier",
    "date": "a date",
    "text": "free text",
    "constant": "constant",
    "empty": "empty",
    "sparse": "nearly empty",
    "imputed": "Stata's stored imputations",
}
_STATA_IMPUTATION = re.compile(r"_\d+_\w+|_mi_miss")  # a column's name in the wide style
_SAMPLED_TEXTS = 200  # distinct ones, searched for spaces
_SPARSE_COUNT = 10  # A column is nearly empty if it has fewer values than this,
_SPARSE_SHARE = 0.25  # and they fill less than this share of its rows.
_ROUNDING = 1e-15  # relative: 0.1 + 0.2 and 0.3 are one value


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
    rare: tuple[float, ...] = ()
    """The values of a discrete column that too few subjects have for them to be shown."""
    withheld: tuple[str, ...] = ()
    """The true levels, where `levels` has a stand-in for each rare one."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """The levels as the data have them: for matching cells, not for showing."""
        return self.withheld or self.levels

    def discreet(self) -> Column:
        """With rare levels under names that could identify no one."""
        if not (self.levels and self.rare):
            return self
        levels = list(self.spellings)
        for number, code in enumerate(self.rare, 1):
            levels[int(code)] = f"(rare level {number})"
        return replace(self, levels=tuple(levels), withheld=self.spellings)

    def levels_in_brief(self) -> str:
        """For showing: the first few, without the rare ones."""
        if not self.modelled or self.kind == "continuous":
            return ""
        common = [self.word(value) for value in self.support if value not in self.rare]
        separator = " < " if self.kind == "ordinal" else ", "
        parts = [separator.join(common[:FEW])]
        if len(common) > FEW:
            parts.append(f"{len(common) - FEW} more")
        if self.rare:
            parts.append(counted(len(self.rare), "rare level"))
        return ", and ".join(filter(None, parts))

    @property
    def could_be_codes(self) -> bool:
        return self.kind == "continuous" and could_be_codes(self.name, self.values)

    def disclosed(self) -> Column:
        return replace(self, levels=self.withheld, withheld=()) if self.withheld else self

    @cached_property
    def missing(self) -> Array:
        return np.isnan(self.values)

    @cached_property
    def missing_rows(self) -> Array:
        return np.flatnonzero(self.missing)

    def is_missing_with(self, other: Column) -> bool:
        """In at least half of the other's holes."""
        return bool(self.missing[other.missing_rows].mean() >= 0.5)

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


def type_column(
    name: str, series: pd.Series, declarations: Declarations, subject: Array | None = None
) -> Column:
    """Type a cleaned column, or refuse it if a cell needs the user's decision.

    `subject` has each row's, where subjects repeat.
    """
    declared = declarations.types.get(name)
    if series.dtype.kind in "biuf" or (is_factor(series) and declared == "continuous"):
        column = _numbers(name, series, declarations, subject)
    elif is_factor(series) or as_text(series) is not None:
        column = _words(name, series, declared, subject)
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
    return with_rare(replace(column, label=declarations.labels.get(name, "")), subject)


def with_rare(column: Column, subject: Array | None) -> Column:
    if not (column.levels or column.kind == "binary"):
        return column
    counts = subjects_per_code(positions_in(column.support, column.values), subject)
    rare = column.support[counts < SMALLEST_GROUP]
    return replace(column, rare=tuple(rare.tolist()))


def as_categories(column: Column) -> Column:
    """Numbers as the codes of a factor."""
    codes = positions_in(column.support, column.values)
    factor = _factor(column.name, codes, list(map(spell, column.support.tolist())), "nominal")
    return replace(factor, label=column.label)


def _numbers(
    name: str, series: pd.Series, declarations: Declarations, subject: Array | None
) -> Column:
    try:
        values = series.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(f"'{name}' is declared continuous but holds words.") from None
    declared = declarations.types.get(name)
    seen = values[~np.isnan(values)]
    if declared in UNMODELLED:
        return Column(name, declared, values)
    if not declared and _STATA_IMPUTATION.fullmatch(name):
        return Column(name, "imputed", values)
    if not declared and seen.size and is_date_number(name, seen):
        return Column(name, "date", values)
    if not declared and seen.size and is_serial_number(name, _once_each(values, subject)):
        return Column(name, "identifier", values)
    if seen.size and (doubt := number_doubt(name, values, declarations, subject)):
        raise Doubts([doubt])
    if declared in ("nominal", "ordinal"):
        codes, distinct = _codes(series)
        return _factor(name, codes, [spell(level) for level in distinct.tolist()], declared)
    if kind := _too_little(seen, len(values)):
        return Column(name, kind, values)
    binary = declared != "continuous" and ((seen == seen.min()) | (seen == seen.max())).all()
    return Column(name, "binary" if binary else "continuous", values)


def _once_each(values: Array, subject: Array | None) -> Array:
    """The values present; of a column that is constant within subjects, one for each."""
    present = ~np.isnan(values)
    if subject is None:
        return values[present]
    first = np.full(subject.max() + 1, np.nan)
    first[subject[present]] = values[present]
    constant = (first[subject[present]] == values[present]).all()
    return first[~np.isnan(first)] if constant else values[present]


def _words(name: str, series: pd.Series, declared: str | None, subject: Array | None) -> Column:
    codes, distinct = _codes(series)
    if declared in UNMODELLED:
        return Column(name, declared, codes, numeric=False)
    kind = declared or ("ordinal" if is_factor(series) and series.cat.ordered else "nominal")
    guessing = declared in (None, "continuous")
    if guessing and not is_factor(series) and (declared or _has_digits(distinct)):
        cells = Cells(as_text(series))
        if cells.dates:
            return Column(name, "date", codes, numeric=False)
        coded = cells.zero_padded or named_like_identifier(name) or named_like_personal(name)
        if declared or (cells.mostly_numbers and not coded):
            raise Doubts([stray_doubt(name, cells)])
    if guessing and len(distinct) and is_free_text(name, subjects_per_code(codes, subject)):
        sentences = np.mean([" " in str(word) for word in distinct[:_SAMPLED_TEXTS]]) > 0.5
        kind = "text" if sentences or named_like_personal(name) else "identifier"
        if not _could_group(name, subjects_per_code(codes, None)):
            return Column(name, kind, codes, numeric=False)
    levels = [spell(level) for level in distinct.tolist()]
    if not is_factor(series):
        order = sorted(range(len(levels)), key=lambda i: (levels[i].casefold(), levels[i]))
        codes = map_codes(codes, np.argsort(order))
        levels = [levels[i] for i in order]
    if kind in UNMODELLED:
        return Column(name, kind, codes, tuple(levels), numeric=False)
    return _factor(name, codes, levels, kind)


def map_codes(codes: Array, mapping: Array) -> Array:
    """Each code's entry of `mapping`. NaN stays NaN."""
    return np.append(mapping, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _has_digits(words: pd.Index) -> bool:
    return any(map(str.isdigit, "".join(words[:SAMPLED_WORDS])))


def _could_group(name: str, rows: Array) -> bool:
    """Whether a formula may name it as a factor, though no model takes it unasked."""
    shared = rows[rows > 1].sum() > rows.sum() / 2
    return bool(shared) and len(rows) <= (FEW if named_like_identifier(name) else MAX_LEVELS)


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
    if seen.size < min(_SPARSE_COUNT, _SPARSE_SHARE * rows):
        return "sparse"
    return "constant" if np.ptp(seen) <= _ROUNDING * abs(seen[0]) else None
