"""The typed view of a DataFrame on which everything else works."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pybridge.data.account import Reading
from pybridge.data.audit import Doubt, Doubts
from pybridge.data.cleaning import clean, with_text_names
from pybridge.data.columns import UNMODELLED, Column, as_categories, type_column, with_rare
from pybridge.data.declarations import Declarations, as_names, spell
from pybridge.data.identifiers import named_like_category
from pybridge.data.independence import Repeats, refuse_stack, subjects_per_code
from pybridge.errors import DataError, Notice, distinct, require_known
from pybridge.limits import MAX_LEVELS, SMALLEST_GROUP, require_columns, require_room
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

_MOST_LISTED = 30  # columns in a notice
_BYTES_PER_CELL = 24  # of an encoded table: three copies in double precision


class Source(Protocol):
    """One incomplete data set, or its m completions."""

    @property
    def table(self) -> Table: ...

    @property
    def m(self) -> int: ...

    def stack(self, name: str, draws: range) -> Array:
        """A column as (draws, rows), or (1, rows) where the completions agree."""


class Table:
    """Columns are cleaned, typed and audited when first used, so an unused one stops nothing."""

    m = 1

    def __init__(self, data: pd.DataFrame, id: str | None = None) -> None:
        """`id` names the subjects' column, where that need not be guessed."""
        self._id = id
        self.frame = with_text_names(data)
        self.declarations = Declarations.of(data)
        self.original = self.frame.copy(deep=False)
        self.frame.attrs = {}  # pandas would copy them for every column taken.
        self.names: list[str] = list(self.frame.columns)
        self.rows = len(self.frame)
        self._columns: dict[str, Column] = {}
        self._requested: frozenset[str] = frozenset()  # the columns that the user put in the model
        refuse_stack(self.frame, self.declarations)

    @property
    def table(self) -> Table:
        return self

    @property
    def origin(self) -> dict[str, Any]:
        """What a result inherits from its data."""
        return {
            "source": self.declarations.source,
            "labels": self.declarations.labels,
            "original": self.original,
            "reading": Reading(tuple(self._columns.values()), self.declarations),
        }

    @cached_property
    def repeats(self) -> Repeats | None:
        """Who has more than one row, if anyone has."""
        return Repeats.of(self.frame, self.declarations, self._id)

    @property
    def _subject(self) -> Array | None:
        return self.repeats.subject if self.repeats else None

    def observed(self, name: str) -> Array:
        """A column as (1, rows): the lookup that evaluates an expression on the data as given."""
        return self[name].values[None]

    def stack(self, name: str, draws: range) -> Array:
        return self.observed(name)

    def __getitem__(self, name: str) -> Column:
        return self._columns.get(name) or self.columns([name])[0]

    def is_typed(self, name: str) -> bool:
        return name in self._columns

    def columns(self, names: Iterable[str]) -> list[Column]:
        """These columns, or one refusal that lists the faults of them all."""
        wanted = list(names)
        if fresh := [name for name in wanted if name not in self._columns]:
            self._type(fresh)
        return [self._columns[name] for name in wanted]

    def _type(self, fresh: list[str]) -> None:
        for name in fresh:
            require_known(name, self.names, "column")
        raw = {name: self.frame[name] for name in fresh}
        cleaned, notices, _ = clean(raw, self.declarations, {}, None)
        self.declarations = self.declarations.noting(notices)
        if changed := [name for name in fresh if cleaned[name] is not raw[name]]:
            self.frame = self.frame.copy(deep=False)  # Results may share the old one.
            for name in changed:
                self.frame[name] = cleaned[name]
        doubts: list[Doubt] = []
        faults = []
        for name, series in cleaned.items():
            try:
                self._columns[name] = type_column(name, series, self.declarations, self._subject)
            except Doubts as stop:
                doubts += stop.doubts
            except DataError as fault:
                faults.append(str(fault))
        if faults:
            raise DataError("\n".join(faults))
        if doubts:
            raise Doubts(doubts, self.declarations.source)

    def choose(
        self, names: str | Iterable[str] | None, exclude: str | Iterable[str] | None = None
    ) -> tuple[list[str], list[Notice]]:
        """Those of `names` (all, by default) that a model can use, and why the others cannot.

        Rare levels lose their names here, unless the user put the column in the model.
        """
        unwanted = as_names(exclude)
        for name in unwanted:
            require_known(name, self.names, "column")
        offered = self.names if names is None else as_names(names)
        wanted = [name for name in offered if name not in unwanted]
        unseen = [name for name in wanted if not self.is_typed(name)]
        self.columns(wanted)
        if names is not None:
            self._promote(wanted)
        notices = self._settle_codes([name for name in unseen if name not in self._requested])
        for name in set(wanted) - self._requested:
            self._columns[name] = self._columns[name].discreet()
        columns = self.columns(wanted)
        for kind, description in UNMODELLED.items():
            if found := [column.name for column in columns if column.kind == kind]:
                which = listed(found, most=_MOST_LISTED)
                fact = f"Kept out of all models as {description}: {which}."
                guessed = kind in ("identifier", "date", "text")
                remedy = "To use such a column, declare its type." if guessed else ""
                notices.append(Notice("not_modelled", fact, remedy, tuple(found)))
        usable = [column.name for column in columns if column.modelled]
        return usable, [*self.notices(usable), *notices]

    def choose_some(
        self, names: str | Iterable[str] | None, exclude: str | Iterable[str] | None
    ) -> tuple[list[str], list[Notice]]:
        """As `choose`, for a job that needs at least one."""
        usable, notices = self.choose(names, exclude)
        if not usable:
            raise DataError("No column can be used. " + " ".join(n.fact for n in notices))
        return usable, notices

    def take_as_measurements(self, names: Iterable[str]) -> None:
        """Note that the user put these columns in the model."""
        wanted = list(names)
        self._promote(wanted)
        self._requested |= set(wanted)

    def _promote(self, names: Iterable[str]) -> None:
        """What only looks like an identifier or text is data once it is asked for."""
        for column in self.columns(names):
            if column.kind not in ("identifier", "text") or column.name in self.declarations.types:
                continue
            if column.numeric:
                self._columns[column.name] = replace(column, kind="continuous")
            elif column.levels:
                kind = "binary" if len(column.levels) == 2 else "nominal"
                self._columns[column.name] = replace(column, kind=kind)

    def undecided_codes(self, names: Iterable[str]) -> list[str]:
        """The columns whose numbers could as well be codes, and of which nobody has said."""
        return [
            column.name
            for column in self.columns(names)
            if column.name not in self.declarations.types and column.could_be_codes
        ]

    def take_as_categories(self, names: Iterable[str]) -> list[Notice]:
        """Where no formula says what is meant, possible codes are levels: those fit a slope too."""
        found = [n for n in self.undecided_codes(names) if len(self[n].support) <= MAX_LEVELS]
        for name in found:
            factor = with_rare(as_categories(self[name]), self._subject)
            self._columns[name] = factor if name in self._requested else factor.discreet()
        return self.taken_as_categories(found)

    def taken_as_categories(self, names: Iterable[str]) -> list[Notice]:
        """Names the columns of numbers that are levels though nobody said so."""
        found = [
            column.name
            for column in self.columns(names)
            if column.kind == "nominal"
            and column.name not in self.declarations.types
            and column.name in self.frame
            and self.frame[column.name].dtype.kind in "iuf"
        ]
        which = listed(found, most=_MOST_LISTED)
        fact = f"Read as categories, since the numbers look like codes: {which}."
        remedy = "For a slope, declare the type continuous before imputing or analysing."
        return [Notice("read_as_categories", fact, remedy, tuple(found))] if found else []

    def _settle_codes(self, names: list[str]) -> list[Notice]:
        """Categories where the name says so. Scores 1 to 5 are too common to be changed unasked."""
        notices = self.take_as_categories(filter(named_like_category, names))
        if found := self.undecided_codes(names):
            fact = (
                f"Read as numbers, though they could be codes: {listed(found, most=_MOST_LISTED)}."
            )
            remedy = "Declare the type nominal or ordinal if they are, or else continuous."
            notices.append(Notice("could_be_codes", fact, remedy, tuple(found)))
        return notices

    def disclosed(self) -> Table:
        """With every level under its own name, for models that the user has yet to write."""
        table = self._copy(self.frame, {n: c.disclosed() for n, c in self._columns.items()})
        table._requested = frozenset(self.names)
        return table

    def notices(self, names: Iterable[str]) -> tuple[Notice, ...]:
        """What was repaired in these columns or the file, and their rare levels."""
        wanted = list(names)
        used = set(wanted)
        repairs = [n for n in self.declarations.notices if not n.columns or used & set(n.columns)]
        return distinct(repairs, *map(_rare_levels, self.columns(wanted)))

    def empty_rows(self, names: Iterable[str]) -> Array:
        return np.logical_and.reduce([column.missing for column in self.columns(names)])

    def complete_rows(self, names: Iterable[str]) -> Array:
        missing = [column.missing for column in self.columns(names)]
        return ~np.logical_or.reduce(missing) if missing else np.ones(self.rows, bool)

    def encode(self, names: Sequence[str]) -> Encoded:
        columns = self.columns(names)
        width = sum(column.width for column in columns)
        require_columns(width, self.rows)
        job = f"Modelling {self.rows:,} rows by {width:,} columns"
        require_room(job, _BYTES_PER_CELL * width * self.rows, "Name fewer columns.")
        return Encoded(tuple(columns), np.concatenate([c.encode(c.values) for c in columns]))

    def with_values(self, values: Mapping[str, Array]) -> Table:
        return self.with_columns(self[name].with_values(new) for name, new in values.items())

    def with_columns(self, columns: Iterable[Column]) -> Table:
        """A table with these columns added or replaced. Its frame is unchanged."""
        new = {column.name: column for column in columns}
        table = self._copy(self.frame, self._columns | new)
        table.names = list(dict.fromkeys([*self.names, *new]))
        return table

    def restore(self, name: str, kind: str, levels: tuple[str, ...]) -> None:
        """Give a column the type that it had when it was saved."""
        series = self.frame[name]
        if levels:
            codes = {level: float(j) for j, level in enumerate(levels)}
            series = series.astype(object).map(lambda cell: codes[spell(cell)], na_action="ignore")
        values = series.to_numpy(float, na_value=np.nan)
        label = self.declarations.labels.get(name, "")
        column = Column(name, kind, values, levels, not levels, label)
        self._columns[name] = with_rare(column, self._subject)

    def take(self, rows: Array) -> Table:
        """These rows. Columns already typed keep their types and levels."""
        columns = {name: c.with_values(c.values[rows]) for name, c in self._columns.items()}
        return self._copy(self.frame.iloc[rows], columns)

    def only(self, names: Iterable[str]) -> Table:
        """These typed columns, without the cells that they came from."""
        columns = {column.name: column for column in self.columns(names)}
        table = self._copy(pd.DataFrame(index=range(self.rows)), columns)
        table.names = list(columns)
        table.original = table.frame
        return table

    def rearranged(self, sources: Mapping[str, Array]) -> Table:
        """These columns, each from its own rows; -1 gives a missing value."""
        arrays = {
            name: self.frame[name].array.take(sources[name], allow_fill=True)
            for name in self.names
            if name in sources
        }
        typed = {
            name: c.with_values(np.append(c.values, np.nan)[sources[name]])
            for name, c in self._columns.items()
            if name in sources
        }
        table = self._copy(pd.DataFrame(arrays), typed)
        table.names = list(table.frame.columns)
        return table

    def _copy(self, frame: pd.DataFrame, columns: dict[str, Column]) -> Table:
        table = copy.copy(self)
        table.frame = frame
        table.rows = len(frame)
        table._columns = columns
        if frame is not self.frame:
            vars(table).pop("repeats", None)  # It was cached for the old rows.
        return table


@dataclass(frozen=True, eq=False)
class Encoded:
    """Columns as one matrix (terms, rows), factors as indicators."""

    columns: tuple[Column, ...]
    matrix: Array

    @cached_property
    def owner(self) -> Array:
        """For each term, the position of its column."""
        return np.repeat(np.arange(len(self.columns)), [c.width for c in self.columns])

    def names(self, terms: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(self.columns[self.owner[term]].name for term in terms))


def empty_rows_notice(count: int) -> list[Notice]:
    verb = "was" if count == 1 else "were"
    fact = f"{counted(count, 'row')} with no value in any column used {verb} ignored."
    return [Notice("empty_rows", fact)] if count else []


def _rare_levels(column: Column) -> list[Notice]:
    if not (column.levels and column.modelled):
        return []
    rare = [
        f"'{column.levels[code]}' ({counted(count, 'row')})"
        for code, count in enumerate(subjects_per_code(column.values, None))
        if 0 < count < SMALLEST_GROUP
    ]
    which = listed(rare, quote="")
    fact = f"'{column.name}' has rare levels, whose estimates will be unstable: {which}."
    return [Notice("rare_levels", fact, "Consider merging levels.", (column.name,))] if rare else []
