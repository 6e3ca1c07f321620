"""What one source says about the data: the user's arguments, or a codebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from pybridge.data.declarations import DECLARABLE, EVERY_COLUMN, Missing, Values, as_names, spell
from pybridge.errors import DataError, Notice, require_known
from pybridge.text import listed

_BY_COLUMN = ("missing", "real", "types", "levels", "labels", "codes")


@dataclass(frozen=True)
class Statement:
    missing: dict[str, list[str]] = field(default_factory=dict)
    real: dict[str, list[str]] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    """In order."""
    labels: dict[str, str] = field(default_factory=dict)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)
    """The label of each code."""
    independent: bool | None = None
    layout: dict[str, Any] = field(default_factory=dict)
    """How the file is to be read: its sheet, delimiter, header and so on."""
    source: str | None = None
    dictionary: bool = False
    """Of a whole database: an export may lack most of its fields, or a number have two values."""
    notices: tuple[Notice, ...] = ()

    @staticmethod
    def of(
        columns: Iterable[str],
        missing: Missing = None,
        real: Values = None,
        types: Values = None,
        labels: Values = None,
        independent: bool | None = None,
    ) -> Statement:
        """The arguments of `read` and `declare`, checked."""
        names = list(columns)
        if missing is not None and not isinstance(missing, Mapping):
            missing = {EVERY_COLUMN: missing}
        kinds = {}
        orders = {}
        for name, words in _by_column(types, names, "types").items():
            if len(words) > 1:
                kinds[name] = "ordinal"
                orders[name] = words
            else:
                kinds[name] = words[0] if words else ""
                require_known(kinds[name], DECLARABLE, "column type")
        return Statement(
            missing=_by_column(missing, [*names, EVERY_COLUMN], "missing"),
            real=_by_column(real, names, "real"),
            types=kinds,
            levels=orders,
            labels={name: text[0] for name, text in _by_column(labels, names, "labels").items()},
            independent=None if independent is None else bool(independent),
        )

    def options(self) -> dict[str, Any]:
        """As the arguments that would say it again."""
        return {
            "missing": self.missing,
            "real": self.real,
            "types": self.types | self.levels,
            "labels": self.labels,
            "independent": self.independent,
        }

    def about(self, data: pd.DataFrame) -> Statement:
        """What it says of the columns that `data` has."""
        parts = {key: getattr(self, key) for key in _BY_COLUMN}
        named = as_names(name for part in parts.values() for name in part if name != EVERY_COLUMN)
        lacking = [name for name in named if name not in data]
        if named and lacking == named:
            raise DataError(f"The codebook is for other data: these have none of {listed(named)}.")
        kept: dict[str, Any] = {
            key: {name: part[name] for name in part if name in data or name == EVERY_COLUMN}
            for key, part in parts.items()
        }
        if self.dictionary:
            kept["types"] = {
                name: kind
                for name, kind in kept["types"].items()
                if kind != "continuous" or data[name][data[name] != ""].nunique() > 2
            }
        elif lacking:
            fact = f"The codebook describes {listed(lacking)}, which the data do not have."
            kept["notices"] = (Notice("absent_columns", fact, "Check the spelling."),)
        return replace(self, **kept)

    def overruled_by(self, other: Statement) -> Statement:
        """Codes add up, unless `other` calls them real. Anything else is replaced."""
        missing = {
            name: [code for code in codes if code not in other.real.get(name, [])]
            for name, codes in self.missing.items()
        }
        levels = {name: order for name, order in self.levels.items() if name not in other.types}
        return replace(
            self,
            missing=merged_values(missing, other.missing),
            real=merged_values(self.real, other.real),
            types=self.types | other.types,
            levels=levels | other.levels,
            labels=self.labels | other.labels,
            independent=self.independent if other.independent is None else other.independent,
        )


def _by_column(argument: Values, columns: list[str], option: str) -> dict[str, list[str]]:
    """A user's {column: value or values} as text, with the column names checked."""
    if argument is not None and not isinstance(argument, Mapping):
        raise DataError(f"Give {option} by column, as in {option}={{'bmi': [-99]}}.")
    found = {}
    for name, values in (argument or {}).items():
        require_known(name, columns, "column")
        several = isinstance(values, Iterable) and not isinstance(values, str)
        found[name] = list(map(spell, values)) if several else [spell(values)]
    return found


def merged_values(
    first: dict[str, list[str]], second: dict[str, list[str]]
) -> dict[str, list[str]]:
    return {
        name: as_names([*first.get(name, []), *second.get(name, [])]) for name in first | second
    }
