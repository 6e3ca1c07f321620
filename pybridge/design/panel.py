"""The full grid of subjects and planned visits."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.design.schedule import require_planned, require_shared
from pybridge.design.study import StudyDesign
from pybridge.errors import Notice, require_known
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

PREVIOUS = "yp"  # the last observed earlier outcome, under the isni package's name
OBSERVED, GAP, DROPPED, START = range(4)
_WITHIN_VISIT, _WITHIN_SUBJECT = 0, 1  # axes of the grid


@dataclass(frozen=True, eq=False)
class Panel:
    """`table` has one row for each subject and planned visit, sorted by both."""

    design: StudyDesign
    visits: tuple[str, ...]
    by_subject: frozenset[str]
    by_visit: frozenset[str]
    """Columns that are constant within a subject, or a visit. They are filled in from there."""
    notices: tuple[Notice, ...]

    @staticmethod
    def of(design: StudyDesign, names: Iterable[str], varying: Collection[str] = ()) -> Panel:
        """Absent visits become rows of missing values. `varying` columns are never filled in."""
        table, id, time = design.table, design.id, design.time
        assert id is not None and time is not None
        require_planned(design.visits, time)
        grid = np.full((design.subject.max() + 1, len(design.visits)), -1)
        grid[design.subject, design.visit] = np.arange(table.rows)
        require_shared(grid >= 0, design.visits, time)
        sources = {id: _one_row_for_each(grid, _WITHIN_SUBJECT)}
        constant = {_WITHIN_SUBJECT: {id}, _WITHIN_VISIT: set[str]()}
        completed = []
        for name in dict.fromkeys([time, *names]):
            if name == id:
                continue
            require_known(name, table.names, "column")
            cells = np.append(_comparable(table, name), np.nan)[grid]
            axis = None if name in varying else _constant_along(cells)
            if axis is None:
                sources[name] = grid
                continue
            constant[axis].add(name)
            sources[name] = _one_row_for_each(np.where(np.isnan(cells), -1, grid), axis)
            if ((grid >= 0) & np.isnan(cells) & (sources[name] >= 0)).any():
                completed.append(name)
        regular = table.rearranged({name: rows.ravel() for name, rows in sources.items()})
        return Panel(
            design.on(regular),
            design.visits,
            frozenset(constant[_WITHIN_SUBJECT]),
            frozenset(constant[_WITHIN_VISIT]),
            tuple(_notices(int((grid < 0).sum()), completed)),
        )

    @property
    def table(self) -> Table:
        return self.design.table

    @property
    def id(self) -> str:
        return str(self.design.id)

    @property
    def time(self) -> str:
        return str(self.design.time)

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.rows // len(self.visits), len(self.visits)

    @property
    def subject(self) -> Array:
        return np.arange(self.table.rows) // len(self.visits)

    @property
    def visit(self) -> Array:
        return np.arange(self.table.rows) % len(self.visits)

    def statuses(self, observed: Array) -> tuple[Array, Array]:
        """Each row's status, and that of the visit before it."""
        seen = observed.reshape(self.shape)
        returns = np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
        status = np.where(seen, OBSERVED, np.where(returns, GAP, DROPPED))
        return status.ravel(), np.insert(status[:, :-1], 0, START, axis=1).ravel()

    def carried(self, values: Array, *, lag: int = 0) -> Array:
        """The last observed value, `lag` or more visits ago."""
        grid = np.concatenate(
            [np.full((self.shape[0], lag), np.nan), values.reshape(self.shape)], axis=1
        )
        latest = np.maximum.accumulate(
            np.where(np.isnan(grid), 0, np.arange(grid.shape[1])), axis=1
        )
        return np.take_along_axis(grid, latest, axis=1)[:, : self.shape[1]].ravel()

    def with_previous(self, y: Array) -> Table:
        """The table with `yp`, unless it has a column of that name already."""
        if PREVIOUS in self.table.names:
            return self.table
        return self.table.with_columns([Column(PREVIOUS, "continuous", self.carried(y, lag=1))])


def _comparable(table: Table, name: str) -> Array:
    """Numbers that are equal where the cells are, without typing a column that is only carried."""
    if table.is_typed(name):
        return table[name].values
    codes = table.frame[name].factorize()[0]
    return np.where(codes < 0, np.nan, codes)


def _constant_along(cells: Array) -> int | None:
    """The axis of a grid (subjects, visits) along which its values never differ, if any."""
    seen = ~np.isnan(cells)
    for axis in (_WITHIN_VISIT, _WITHIN_SUBJECT):
        # One value for each subject shows no constancy, unless all come from one visit.
        shown = seen.sum(axis=axis).max() > 1 or seen.any(axis=1 - axis).sum() == 1
        differs = np.fmin.reduce(cells, axis=axis) < np.fmax.reduce(cells, axis=axis)
        if shown and not differs.any():
            return axis
    return None


def _one_row_for_each(rows: Array, axis: int) -> Array:
    return np.broadcast_to(rows.max(axis=axis, keepdims=True), rows.shape)


def _notices(absent: int, completed: list[str]) -> Iterator[Notice]:
    if absent:
        verb = "counts" if absent == 1 else "count"
        fact = f"{counted(absent, 'visit')} had no row, and {verb} as missing."
        yield Notice("absent_visits", fact)
    if completed:
        fact = (
            "Constant within each subject or visit, so blank cells were filled from there: "
            f"{listed(completed)}."
        )
        yield Notice("constant_filled", fact, "", tuple(completed))
