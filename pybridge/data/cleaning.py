"""Turning a frame's text into numbers, levels and missing values, with a notice for each repair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.data.cells import ALWAYS_MISSING, DOUBTFUL, Cells
from pybridge.data.declarations import (
    Declarations,
    how_to,
    numbers_among,
    spell,
)
from pybridge.data.identifiers import is_free_text, named_like_identifier
from pybridge.errors import DataError, Notice
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

_AS_SPELT = ("identifier", "date", "text")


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
    known: Declarations,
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
        and not _keeps_spelling(name, cells, known)
        and (known.types.get(name) == "continuous" or not cells.zero_padded)
        and not isinstance(columns[name].dtype, pd.CategoricalDtype)
    }
    decimal = _decimal_mark(numeric, dialect or Dialect())
    markers = _markers_in_use(numeric)
    if ".imp" in columns and dialect and not (markers or dialect.quotes_text):
        markers = {"na"}  # as mice's long form has it
    cleaned, notices, merged = {}, list[Notice](), {}
    for name, column in columns.items():
        if name not in texts:
            cleaned[name] = _without(_as_quantity(name, column, notices), missing.get(name, []))
        elif name in numeric and (values := numeric[name].numbers(decimal)) is not None:
            cleaned[name] = _as_numbers(name, texts[name], values, column.index, notices)
            # Only values that repeat could be taken for subjects.
            if len(values) <= len(column) / 2 and (example := texts[name].respelt(values)):
                merged[name] = example
        else:
            cleaned[name] = _as_words(name, texts[name], column, known, markers, dialect, notices)
    return cleaned, notices, merged


def _keeps_spelling(name: str, cells: Cells, known: Declarations) -> bool:
    """Whether it is declared not to be numbers, or they would lose something of an id: 1.10, 07."""
    kind = known.types.get(name)
    if not (kind in _AS_SPELT or (kind is None and named_like_identifier(name))):
        return False
    # A codebook repeats our own guesses, which must read as they did without it.
    if kind and ("codebook" not in known.options or name in known.options.get("types", {})):
        return True
    words = cells.words.filter(cells.content)
    return not pc.all(pc.match_substring_regex(words, r"^-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?$")).as_py()


def as_text(column: pd.Series) -> pa.Array | None:
    """The cells of a column that holds text; None for numbers, truth values and dates."""
    held = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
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
            doubtful = (
                not votes or (decimal == "," and not proven) or numeric[name].stands_apart(decimal)
            )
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
            markers |= {"bare NA"} if (cells.codes < 0).any() else set()
    return markers


def _as_numbers(
    name: str, cells: Cells, values: Array, index: pd.Index, notices: list[Notice]
) -> pd.Series:
    unusual = cells.marker & ~cells.among(["na"])
    if unusual.any():
        found = (
            f"{listed(sorted(cells.spelt(unusual)))} "
            f"({counted(cells.counts[unusual].sum(), 'cell')})"
        )
        notices.append(
            Notice(
                "words_as_missing",
                f"In the numeric column '{name}', {found} was read as missing.",
                "",
                (name,),
            )
        )
    if cells.unit:
        notices.append(
            Notice(
                "unit_stripped",
                f"'{name}' was read without its unit '{cells.unit.strip()}'.",
                "",
                (name,),
            )
        )
    rows = cells.by_row(values, np.nan)
    whole = bool((np.abs(rows) < 2**53).all() and (rows == np.rint(rows)).all())
    return pd.Series(rows.astype(np.int64) if whole else rows, index=index, copy=False)


def _as_words(
    name: str,
    cells: Cells,
    column: pd.Series,
    known: Declarations,
    markers: set[str],
    dialect: Dialect | None,
    notices: list[Notice],
) -> pd.Series:
    real = known.real.get(name, [])
    as_stored = isinstance(column.dtype, pd.CategoricalDtype)
    untouched = known.types.get(name) in _AS_SPELT or (
        name not in known.types
        and not as_stored
        and (cells.dates or is_free_text(name, cells.counts[cells.content]))
    )
    if untouched:
        absent = cells.blank | cells.declared | cells.among(ALWAYS_MISSING)
        absent |= cells.among([word for word in DOUBTFUL if word in markers])
        words = cells.raw
    else:
        absent = cells.blank | cells.declared | cells.among(ALWAYS_MISSING)
        if cells.mostly_numbers and not named_like_identifier(name):
            absent |= cells.marker
        absent &= ~cells.among([word.lower() for word in real])
        for word in set(DOUBTFUL) - {word.lower() for word in real}:
            if (holding := cells.among([word]) & ~absent).any():
                spelling = cells.spelt(holding)[0]
                absent |= holding & _means_missing(name, spelling, markers, dialect, notices)
        usual = cells.usual_spellings(real)
        words = pa.array(usual, pa.large_string())
        merged = {
            w for w, u in zip(cells.words.to_pylist(), usual, strict=True) if w.split() != u.split()
        }
        if merged := merged - set(cells.spelt(absent)):
            # The spellings themselves could be a patient's name.
            cells_moved = counted(
                cells.counts[np.isin(cells.words.to_pylist(), list(merged))].sum(), "cell"
            )
            fact = f"In '{name}', {cells_moved} joined a level spelt with other case or spacing."
            notices.append(
                Notice("levels_merged", fact, "If case matters, declare them real.", (name,))
            )
    rows = words.take(pa.array(cells.codes, mask=cells.by_row(absent, True)))
    text = pd.Series(pd.array(rows, dtype="str"), index=column.index)
    mixed = pd.api.types.infer_dtype(column).startswith("mixed")
    if dialect is None and not (mixed or absent.any()) and words.equals(cells.raw):
        return column
    if not as_stored:
        return text
    renamed = dict(
        zip(cells.raw.filter(~absent).to_pylist(), words.filter(~absent).to_pylist(), strict=True)
    )
    levels = dict.fromkeys(renamed[c] for c in map(spell, column.cat.categories) if c in renamed)
    return text.astype(pd.CategoricalDtype(list(levels), column.cat.ordered))


def _means_missing(
    name: str, word: str, markers: set[str], dialect: Dialect | None, notices: list[Notice]
) -> bool:
    """Whether NA or the like, among levels, is a missing value. The rest of the file decides."""
    as_level, as_missing = how_to("real", name, word), how_to("missing", name, word)
    if dialect is not None and markers == {word.lower()}:
        if word != "NA":
            fact = f"In '{name}', '{word}' was read as missing, as it is in the numeric columns."
            notices.append(Notice("na_as_missing", fact, f"If it is a level: {as_level}.", (name,)))
        return True
    if dialect is None or dialect.quotes_text or (markers and word.lower() not in markers):
        fact = f"In '{name}', '{word}' is a real level, since missing cells are marked another way."
        notices.append(Notice("na_as_level", fact, f"If it is missing: {as_missing}.", (name,)))
        return False
    raise DataError(
        f"'{word}' in '{name}' could be a level or a missing value, and the file does not show "
        f"which. Declare it missing ({as_missing}) or real ({as_level})."
    )


def _as_quantity(name: str, column: pd.Series, notices: list[Notice]) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("timedelta", "timedelta64"):
        notices.append(
            Notice("duration_in_days", f"The duration '{name}' is counted in days.", "", (name,))
        )
        return (pd.to_timedelta(column) / pd.Timedelta(days=1)).astype(float)
    numbers = ("floating", "integer", "mixed-integer-float", "boolean", "empty")
    if kind == "decimal" or (column.dtype == object and kind in numbers):
        return pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    return column


def _without(column: pd.Series, missing: list[str]) -> pd.Series:
    codes = numbers_among(missing)
    codes += [float(np.float32(code)) for code in codes if code % 1]  # as Stata stores 999.9
    return column.mask(column.isin(codes)) if codes else column


def require_distinct(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Duplicate column names: {listed(twice)}. Give each column its own name.")
