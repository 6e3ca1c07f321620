"""Turning a frame's text into numbers, levels and missing values, with a notice for each repair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.data.cells import ALWAYS_MISSING, DOUBTFUL, Cells
from pybridge.data.declarations import Declarations, is_factor, numbers_among, spell
from pybridge.data.identifiers import is_free_text, named_like_identifier
from pybridge.errors import DataError, Notice
from pybridge.limits import EXACT_INTEGERS
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

_AS_SPELT = ("identifier", "date", "text")
_BARE_NA = "bare NA"  # as a marker: R's, which arrives as no word at all
_CANONICAL_NUMBER = r"^-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?$"  # no zero that a number would lose


@dataclass(frozen=True)
class Dialect:
    """What is known of how a text file was written."""

    decimal: str | None = None
    delimiter: str = ","
    quotes_text: bool = False
    """As R does: then a bare NA is missing, and arrives as no word at all."""


def with_text_names(data: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"Expected a pandas DataFrame, not {type(data).__name__}; see pb.read.")
    names = [str(name) for name in data.columns]
    require_distinct(names)
    if data.empty:
        raise DataError(f"The data have no {'rows' if names else 'columns'}.")
    return data.set_axis(names, axis=1)


def clean(
    columns: Mapping[str, pd.Series],
    declarations: Declarations,
    missing: Mapping[str, list[str]],
    dialect: Dialect | None,
) -> tuple[dict[str, pd.Series], list[Notice], dict[str, str]]:
    """The columns, the repairs, and where two spellings became one number.

    Cleaning twice changes nothing. A column with a stray word stays text, for the audit.
    """
    texts = {
        name: Cells(text, missing.get(name, ()))
        for name, column in columns.items()
        if (text := as_text(column)) is not None
    }
    numeric = {
        name: cells
        for name, cells in texts.items()
        if (cells.mostly_numbers or not cells.content.any())
        and not _keeps_spelling(name, cells, declarations)
        and (declarations.types.get(name) == "continuous" or not cells.zero_padded)
        and not is_factor(columns[name])
    }
    decimal = _decimal_mark(numeric, dialect or Dialect())
    markers = _markers_in_use(numeric)
    if ".imp" in columns and dialect and not (markers or dialect.quotes_text):
        markers = {"na"}  # as mice's long form has it
    cleaner = _Cleaner(declarations, dialect, markers)
    cleaned = {}
    merged = {}
    for name, column in columns.items():
        if name not in texts:
            cleaned[name] = _without(cleaner.as_quantity(name, column), missing.get(name, []))
        elif name in numeric and (values := numeric[name].numbers(decimal)) is not None:
            cleaned[name] = cleaner.as_numbers(name, texts[name], values, column.index)
            # Only values that repeat could be taken for subjects.
            if len(values) <= len(column) / 2 and (example := texts[name].respelt(values)):
                merged[name] = example
        else:
            cleaned[name] = cleaner.as_words(name, texts[name], column)
    return cleaned, cleaner.notices, merged


def _keeps_spelling(name: str, cells: Cells, declarations: Declarations) -> bool:
    """Whether it is declared not to be numbers, or they would lose something of an id: 1.10, 07."""
    kind = declarations.types.get(name)
    if not (kind in _AS_SPELT or (kind is None and named_like_identifier(name))):
        return False
    # A codebook repeats our own guesses, which must read as they did without it.
    options = declarations.options
    if kind and ("codebook" not in options or name in options.get("types", {})):
        return True
    words = cells.words.filter(cells.content)
    return not pc.all(pc.match_substring_regex(words, _CANONICAL_NUMBER)).as_py()


def as_text(column: pd.Series) -> pa.Array | None:
    """The cells of a column that holds text; None for numbers, truth values and dates."""
    held = column.cat.categories if is_factor(column) else column
    if isinstance(held.dtype, pd.ArrowDtype) and pa.types.is_dictionary(held.dtype.pyarrow_dtype):
        return pa.array(column).cast(pa.large_string())
    if held.dtype.kind in "biufcmM":
        return None
    kind = pd.api.types.infer_dtype(held)
    if kind == "string":
        return pa.array(column, from_pandas=True).cast(pa.large_string())
    if kind in ("mixed", "mixed-integer", "bytes"):
        return pa.array(column.map(spell, na_action="ignore"), pa.large_string(), from_pandas=True)
    return None


def _decimal_mark(numeric: Mapping[str, Cells], dialect: Dialect) -> str:
    if dialect.decimal:
        return dialect.decimal
    marks = {name: cells.decimal_marks() for name, cells in numeric.items()}
    votes = Counter(mark for proven, _ in marks.values() for mark in proven)
    decimal = "," if votes[","] > votes["."] else "."
    for name, (proven, unclear) in marks.items():
        if unclear is None:
            continue
        if decimal in unclear:
            doubtful = not votes and dialect.delimiter == ";"
        else:
            unproven = not votes or (decimal == "," and not proven)
            doubtful = unproven or numeric[name].stands_apart(decimal)
        if doubtful:
            raise DataError(
                f"'{unclear}' in '{name}' could have a decimal mark or a thousands separator. "
                'Correct it, or name the decimal mark: --decimal "," or --decimal "." (decimal= '
                "in pb.read)."
            )
    return decimal


def _markers_in_use(numeric: Mapping[str, Cells]) -> set[str]:
    """How the numeric columns, where there is no doubt, mark a missing cell."""
    markers = set()
    for cells in numeric.values():
        if cells.content.any():
            markers |= {word.lower() for word in cells.spelt(cells.marker | cells.blank)}
            if (cells.codes < 0).any():
                markers.add(_BARE_NA)
    return markers


@dataclass
class _Cleaner:
    """Cleans one column at a time, in the light of the whole file, and notes each repair."""

    declarations: Declarations
    dialect: Dialect | None
    markers: set[str]
    notices: list[Notice] = field(default_factory=list)

    def note(self, code: str, name: str, fact: str, remedy: str = "") -> None:
        self.notices.append(Notice(code, fact, remedy, (name,)))

    def as_quantity(self, name: str, column: pd.Series) -> pd.Series:
        kind = pd.api.types.infer_dtype(column)
        if kind in ("timedelta", "timedelta64"):
            self.note("duration_in_days", name, f"The duration '{name}' is counted in days.")
            return (pd.to_timedelta(column) / pd.Timedelta(days=1)).astype(float)
        numbers = ("floating", "integer", "mixed-integer-float", "boolean", "empty")
        if kind == "decimal" or (column.dtype == object and kind in numbers):
            return pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        return column

    def as_numbers(self, name: str, cells: Cells, values: Array, index: pd.Index) -> pd.Series:
        unusual = cells.marker & ~cells.among(["na"])
        if unusual.any():
            words = listed(sorted(cells.spelt(unusual)))
            count = counted(cells.counts[unusual].sum(), "cell")
            fact = f"In the numeric column '{name}', {words} ({count}) was read as missing."
            self.note("words_as_missing", name, fact)
        if cells.unit:
            fact = f"'{name}' was read without its unit '{cells.unit.strip()}'."
            self.note("unit_stripped", name, fact)
        rows = cells.by_row(values, np.nan)
        whole = (np.abs(rows) < EXACT_INTEGERS).all() and (rows == np.rint(rows)).all()
        return pd.Series(rows.astype(np.int64) if whole else rows, index=index, copy=False)

    def as_words(self, name: str, cells: Cells, column: pd.Series) -> pd.Series:
        absent = cells.blank | cells.declared | cells.among(ALWAYS_MISSING)
        if self._holds_levels(name, cells, column):
            absent = self._absent_among_levels(name, cells, absent)
            words = self._merged_levels(name, cells, absent)
        else:
            absent |= cells.among([word for word in DOUBTFUL if word in self.markers])
            words = cells.raw
        mixed = pd.api.types.infer_dtype(column).startswith("mixed")
        if self.dialect is None and not (mixed or absent.any()) and words.equals(cells.raw):
            return column
        rows = words.take(pa.array(cells.codes, mask=cells.by_row(absent, True)))
        text = pd.Series(pd.array(rows, dtype="str"), index=column.index)
        if not is_factor(column):
            return text
        before, after = (spelling.filter(~absent).to_pylist() for spelling in (cells.raw, words))
        renamed = dict(zip(before, after, strict=True))
        levels = [renamed[old] for old in map(spell, column.cat.categories) if old in renamed]
        return text.astype(pd.CategoricalDtype(list(dict.fromkeys(levels)), column.cat.ordered))

    def _holds_levels(self, name: str, cells: Cells, column: pd.Series) -> bool:
        """Rather than identifiers, dates or free text, whose spelling is left alone."""
        if name in self.declarations.types:
            return self.declarations.types[name] not in _AS_SPELT
        if is_factor(column):
            return True
        return not (cells.dates or is_free_text(name, cells.counts[cells.content]))

    def _absent_among_levels(self, name: str, cells: Cells, absent: Array) -> Array:
        real = [word.lower() for word in self.declarations.real.get(name, [])]
        if cells.mostly_numbers and not named_like_identifier(name):
            absent = absent | cells.marker
        absent = absent & ~cells.among(real)
        for word in DOUBTFUL:
            found = cells.among([word]) & ~absent
            if word not in real and found.any() and self._is_marker(name, cells.spelt(found)[0]):
                absent |= found
        return absent

    def _is_marker(self, name: str, word: str) -> bool:
        """Whether NA or the like, among levels, is missing. The rest of the file decides."""
        as_level = _how_to_declare("real", name, word)
        as_missing = _how_to_declare("missing", name, word)
        if self.dialect and self.markers == {word.lower()}:
            fact = f"In '{name}', '{word}' was read as missing, as it is in the numeric columns."
            if word != "NA":
                self.note("na_as_missing", name, fact, f"If it is a level: {as_level}.")
            return True
        marked_otherwise = self.markers and word.lower() not in self.markers
        if self.dialect and not (self.dialect.quotes_text or marked_otherwise):
            raise DataError(
                f"'{word}' in '{name}' could be a level or a missing value, and the file does not "
                f"show which. Declare it missing ({as_missing}) or real ({as_level})."
            )
        fact = f"In '{name}', '{word}' is a real level, since missing cells are marked another way."
        self.note("na_as_level", name, fact, f"If it is missing: {as_missing}.")
        return False

    def _merged_levels(self, name: str, cells: Cells, absent: Array) -> pa.Array:
        """Each word in its usual spelling. The notice shows none: it could be a patient's name."""
        words = cells.words.to_pylist()
        usual = cells.usual_spellings(self.declarations.real.get(name, []))
        changed = {old for old, new in zip(words, usual, strict=True) if old.split() != new.split()}
        if changed := changed - set(cells.spelt(absent)):
            count = counted(cells.counts[np.isin(words, list(changed))].sum(), "cell")
            fact = f"In '{name}', {count} joined a level spelt with other case or spacing."
            self.note("levels_merged", name, fact, "If case matters, declare them real.")
        return pa.array(usual, pa.large_string())


def _how_to_declare(option: str, name: str, word: str) -> str:
    in_python = f"{option}={{{name!r}: [{word!r}]}}"
    return f'--{option} "{name}={word}", or {in_python} in pb.read or pb.declare'


def _without(column: pd.Series, missing: list[str]) -> pd.Series:
    codes = numbers_among(missing)
    codes += [float(np.float32(code)) for code in codes if code % 1]  # as Stata stores 999.9
    return column.mask(column.isin(codes)) if codes else column


def require_distinct(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Duplicate column names: {listed(twice)}. Give each column its own name.")
