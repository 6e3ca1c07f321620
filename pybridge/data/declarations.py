"""What the user or the file says about the columns. It travels in `DataFrame.attrs`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from pybridge.errors import Notice, distinct

DECLARABLE = ("continuous", "binary", "nominal", "ordinal", "identifier", "date", "text")
EVERY_COLUMN = "*"
Values = Mapping[str, Any] | None
Missing = Mapping[str, Any] | Iterable[Any] | float | None


@dataclass(frozen=True)
class Declarations:
    types: dict[str, str] = field(default_factory=dict)
    real: dict[str, list[str]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a labelled column, the label of each code."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """The codes that were read as missing, by column or under "*" for the whole file."""
    merged: dict[str, str] = field(default_factory=dict)
    """Columns in which two spellings, such as 1.1 and 1.10, became one number; with an example."""
    audited: tuple[str, ...] = ()
    """Columns that passed the audit before their values were copied, by imputing or resampling."""
    independent: bool = False
    """Each row is a patient of its own, whatever repeats."""
    notices: tuple[Notice, ...] = ()
    source: str | None = None
    digest: str | None = None
    """The SHA-256 of that file, when it was read."""
    layout: dict[str, Any] = field(default_factory=dict)
    """What the user or the codebook said of that file: its sheet, header and so on."""
    options: dict[str, Any] = field(default_factory=dict)
    """What the user told `read` and `declare`."""

    @staticmethod
    def of(data: pd.DataFrame) -> Declarations:
        stored = dict(data.attrs.get("pybridge", {}))
        stored["notices"] = tuple(_stored_notice(*parts) for parts in stored.get("notices", ()))
        stored["audited"] = tuple(stored.get("audited", ()))
        return Declarations(**stored)

    def attached_to(self, data: pd.DataFrame) -> pd.DataFrame:
        """`data` with these declarations, as JSON data so that `to_parquet` still works."""
        notices = [[n.fact, n.remedy, list(n.columns), n.code] for n in self.notices]
        data.attrs["pybridge"] = {**asdict(replace(self, notices=())), "notices": notices}
        return data

    def given(self, **options: Any) -> Declarations:
        """With these options on record. One that is by column adds to what was said before."""
        record = dict(self.options)
        for key, value in options.items():
            if isinstance(value, dict) and value:
                record[key] = record.get(key, {}) | value
            elif value not in (None, {}):
                record[key] = value
        return replace(self, options=record)

    def noting(self, notices: Iterable[Notice]) -> Declarations:
        return replace(self, notices=distinct(self.notices, notices))


def _stored_notice(fact: str, remedy: str, columns: list[str], code: str = "stored") -> Notice:
    """A Parquet file that pandas wrote under 0.4.0 or earlier has no codes."""
    return Notice(code, fact, remedy, tuple(columns))


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """One name or several, each once."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def spell_cells(column: pd.Series) -> pd.Series:
    return column.astype(object).map(spell, na_action="ignore")


def spell(value: Any) -> str:
    """A cell as text, with 2.0 written as 2."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return str(int(value)) if whole else str(value)


def numbers_among(words: Iterable[str]) -> list[float]:
    numbers = []
    for word in words:
        with suppress(ValueError):
            numbers.append(float(word))
    return numbers
