"""A result's account of how the columns behind it were read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from pybridge.data.columns import Column
from pybridge.data.declarations import EVERY_COLUMN, Declarations


class Row(NamedTuple):
    columns: list[str]
    kind: str
    levels: str
    missing: str


@dataclass(frozen=True, eq=False)
class Reading:
    columns: tuple[Column, ...]
    declarations: Declarations

    @property
    def everywhere(self) -> list[str]:
        """The codes that are missing in every column."""
        return self.declarations.missing.get(EVERY_COLUMN, [])

    def rows(self) -> list[Row]:
        """Columns that were read alike share a row."""
        alike = defaultdict(list)
        for column in self.columns:
            kind = column.kind if column.modelled else f"{column.kind}, kept out of models"
            missing = ", ".join(self.declarations.missing.get(column.name, []))
            alike[kind, column.levels_in_brief(), missing].append(column.name)
        return [Row(names, *how) for how, names in alike.items()]
