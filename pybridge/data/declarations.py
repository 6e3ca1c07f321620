"""What the user or the file says about the columns. It travels in `DataFrame.attrs`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from pybridge.errors import DataError, Notice, distinct, require_known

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
        notices = [_stored_notice(*parts) for parts in stored.pop("notices", [])]
        stored["audited"] = tuple(stored.get("audited", ()))
        return Declarations(**stored, notices=tuple(notices))

    def attached_to(self, data: pd.DataFrame) -> pd.DataFrame:
        """`data` with these declarations, as JSON data so that `to_parquet` still works."""
        notices = [[n.fact, n.remedy, list(n.columns), n.code] for n in self.notices]
        data.attrs["pybridge"] = {**asdict(replace(self, notices=())), "notices": notices}
        return data

    def given(self, **options: Any) -> Declarations:
        """With these options on record. One that is by column adds to what was said before."""
        record = dict(self.options)
        for key, value in options.items():
            if value not in (None, {}):
                record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
        return replace(self, options=record)

    def noting(self, notices: Iterable[Notice]) -> Declarations:
        return replace(self, notices=distinct(self.notices, notices))


def _stored_notice(fact: str, remedy: str, columns: list[str], code: str = "stored") -> Notice:
    """A Parquet file that pandas wrote under 0.4.0 or earlier has no codes."""
    return Notice(code, fact, remedy, tuple(columns))


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """One name or several, each once."""
    return (
        [names] if isinstance(names, str) else list(dict.fromkeys(() if names is None else names))
    )


def by_column(given: Values, columns: Iterable[str], option: str) -> dict[str, list[str]]:
    """A user's {column: value or values} as text, with the column names checked."""
    if given is not None and not isinstance(given, Mapping):
        raise DataError(f"Give {option} by column, as in {option}={{'bmi': [-99]}}.")
    known = list(columns)
    found = {}
    for name, values in (given or {}).items():
        require_known(name, known, "column")
        several = isinstance(values, Iterable) and not isinstance(values, str)
        found[name] = [spell(value) for value in (values if several else [values])]
    return found


def spell(value: Any) -> str:
    """A cell as text, with 2.0 written as 2."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return str(int(value)) if whole else str(value)


def how_to(option: str, column: str, value: str) -> str:
    """The same declaration for the command line and for Python."""
    python = repr(value) if option == "types" or not _is_number(value) else value
    python = python if option == "types" else f"[{python}]"
    return (
        f'--{option} "{column}={value}", or {option}={{{column!r}: {python}}} in pb.read or '
        "pb.declare"
    )


def numbers_among(words: Iterable[str]) -> list[float]:
    return [float(word) for word in words if _is_number(word)]


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
