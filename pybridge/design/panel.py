"""Long data: who each row belongs to, at which visit, and the full grid of planned visits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pybridge.data.cleaning import with_text_names
from pybridge.data.columns import Column
from pybridge.data.declarations import Declarations, as_names, spell
from pybridge.data.identifiers import named_like_identifier
from pybridge.data.independence import refuse_shared_ids
from pybridge.data.table import Table
from pybridge.design.schedule import ACTUAL_TIMES, require_shared
from pybridge.errors import DataError, Notice, require_known
from pybridge.limits import MAX_VISITS
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

PREVIOUS = "yp"  # the last observed earlier outcome, under the isni package's name
OBSERVED, GAP, DROPPED, START = range(4)


def subjects_of(table: Table, id: str) -> Array:
    require_known(id, table.names, "column")
    if id in table.declarations.merged:
        raise DataError(
            f"'{id}' has both {table.declarations.merged[id]}, which were read as one number. If they are "
            f'two subjects, say: --types "{id}=identifier" (types= in pb.read).'
        )
    codes = table.frame[id].factorize(sort=True)[0]
    if (codes < 0).any():
        raise DataError(
            f"'{id}' is missing in data row {np.argmin(codes) + 1}; every row needs its subject."
        )
    refuse_shared_ids(table.frame, id)
    return codes


def visits_of(table: Table, id: str, time: str) -> tuple[Array, Array, tuple[str, ...]]:
    """Each row's subject and visit, as codes from 0, and the visits' names in order."""
    subject, column = subjects_of(table, id), table[time]
    if column.missing_rows.size:
        raise DataError(
            f"'{time}' is missing in data row {column.missing_rows[0] + 1}; every row needs its visit."
        )
    values, first, visit = np.unique(column.values, return_index=True, return_inverse=True)
    names = [spell(cell) for cell in table.frame[time].iloc[first].tolist()]
    dtype = table.frame[time].dtype
    # Levels in alphabetical order say nothing of time, unless they are declared to be ordered.
    stated = isinstance(dtype, pd.CategoricalDtype) and (
        dtype.ordered
        or dtype.categories.dtype.kind in "iuf"
        or names not in (sorted(names), sorted(names, key=str.casefold))
    )
    if not (column.numeric or stated or dtype.kind in "mM"):
        order = _by_number(names, time)
        visit, names = np.argsort(order)[visit], [names[j] for j in order]
    keys, counts = np.unique(subject * len(values) + visit, return_counts=True)
    if (counts > 1).any():
        rows = [np.argmax(subject * len(values) + visit == key) for key in keys[counts > 1][:8]]
        pairs = [f"{id} {spell(table.frame[id].iloc[r])} at {time} {names[visit[r]]}" for r in rows]
        raise DataError(
            f"{counted(int((counts > 1).sum()), 'visit')} occur more than once: "
            f"{listed(pairs, quote='')}. Keep one row for each or, if these are different "
            "people, give each an id of their own."
        )
    return subject, visit, tuple(names)


def repeated_identifier(table: Table) -> str | None:
    """The subjects' column if they repeat; or else the finest identifier, such as a site's."""
    if table.repeats:
        return table.repeats.column
    if table.declarations.independent:
        return None
    counts = {
        name: table.frame[name].nunique()
        for name in table.frame.columns
        if named_like_identifier(name) or table.declarations.types.get(name) == "identifier"
    }
    finest = max(counts, key=counts.__getitem__, default=None)
    return finest if finest and 1 < counts[finest] < table.frame[finest].count() else None


def repeats_notice(table: Table, name: str | None = None) -> list[Notice]:
    """For an analysis that takes rows as independent."""
    if not (name := name or repeated_identifier(table)):
        return []
    fact = (
        f"'{name}' repeats, but rows are treated as independent here, so standard errors may be "
        "wrong."
    )
    return [
        Notice("rows_not_independent", 
            fact,
            "For repeated measures or clusters, give id (and time) to impute, and a model to fit.",
            (name,),
        )
    ]


def require_planned(visits: Sequence[str], time: str) -> None:
    if not 2 <= len(visits) <= MAX_VISITS:
        raise DataError(
            f"'{time}' has {counted(len(visits), 'value')}. It must name the planned visits, of "
            f"which there may be 2 to {MAX_VISITS}."
            + f" {ACTUAL_TIMES}"
            * (len(visits) > MAX_VISITS)
        )


def _comparable(table: Table, name: str) -> Array:
    """Numbers that are equal where the cells are, without typing a column that is only carried."""
    if table.is_typed(name):
        return table[name].values
    codes = table.frame[name].factorize()[0]
    return np.where(codes < 0, np.nan, codes)


def _by_number(names: list[str], time: str) -> list[int]:
    """Baseline, Week 2, Week 10: alphabetical order would be wrong."""
    if all(re.fullmatch(r"\d{4}-\d\d(-\d\d([ T][\d:]+)?)?", name) for name in names):
        return np.argsort(names).tolist()  # ISO dates
    parts = [re.fullmatch(r"(\D*?)((?:(?<!\w)-)?\d+(?:\.\d+)?)(\D*)", name) for name in names]
    first = [name.casefold() in ("baseline", "base", "bl", "pre") for name in names]
    wordings = {(part[1], part[3].rstrip("s")) for part in parts if part}
    if (
        len(wordings) > 1
        or sum(first) > 1
        or not all(p or f for p, f in zip(parts, first, strict=True))
    ):
        raise DataError(
            "The order of the visits is not plain. Give it: --types "
            f'"{time}={",".join(names[:3])},..." (types= in pb.read).'
        )
    return np.argsort([float(part[2]) if part else -1e-9 for part in parts]).tolist()


@dataclass(frozen=True, eq=False)
class Panel:
    """`table` has one row for each subject and planned visit, sorted by both."""

    table: Table
    id: str
    time: str
    visits: tuple[str, ...]
    by_subject: frozenset[str]
    by_visit: frozenset[str]
    """Columns that are constant within a subject, or a visit. They are filled in from there."""
    notices: tuple[Notice, ...]

    @staticmethod
    def of(
        table: Table, id: str, time: str, names: Iterable[str], varying: Iterable[str] = ()
    ) -> Panel:
        """Absent visits become rows of missing values. `varying` columns are never filled in."""
        subject, visit, visits = visits_of(table, id, time)
        require_planned(visits, time)
        grid = np.full((subject.max() + 1, len(visits)), -1)
        grid[subject, visit] = np.arange(table.rows)
        require_shared(grid >= 0, visits, time)
        completed: list[str] = []
        sources, fixed = {}, (set[str](), set[str]())
        for name in dict.fromkeys([id, time, *names]):
            require_known(name, table.names, "column")
            values = subject * 1.0 if name == id else _comparable(table, name)
            cells = np.append(values, np.nan)[grid]
            sources[name] = grid
            for axis in () if name in varying else (1,) if name == id else (0, 1):
                lowest, highest = (
                    f.reduce(cells, axis=axis, keepdims=True) for f in (np.fmin, np.fmax)
                )
                seen = ~np.isnan(cells)
                # One value for each subject shows no constancy, unless all come from one visit.
                shown = (
                    name == id
                    or seen.sum(axis=axis).max() > 1
                    or seen.any(axis=1 - axis).sum() == 1
                )
                if shown and not (lowest < highest).any():
                    example = np.where(np.isnan(cells), -1, grid).max(axis=axis, keepdims=True)
                    sources[name] = np.broadcast_to(example, grid.shape)
                    fixed[axis].add(name)
                    completed += [name] * bool(((grid >= 0) & ~seen & (example >= 0)).any())
                    break
        absent = int((grid < 0).sum())
        notices = (
            Notice("absent_visits", 
                f"{counted(absent, 'visit')} had no row, and "
                f"{'counts' if absent == 1 else 'count'} as missing."
            ),
        ) * bool(absent)
        fact = (
            "Constant within each subject or visit, so blank cells were filled from there: "
            f"{listed(completed)}."
        )
        notices += (Notice("constant_filled", fact, "", tuple(completed)),) * bool(completed)
        regular = table.rearranged({name: rows.ravel() for name, rows in sources.items()})
        return Panel(regular, id, time, visits, frozenset(fixed[1]), frozenset(fixed[0]), notices)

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


def to_long(
    data: pd.DataFrame,
    repeated: Mapping[str, Sequence[str]],
    *,
    id: str = "id",
    time: str = "visit",
    times: Sequence[object] | None = None,
) -> pd.DataFrame:
    """Wide data as long. `repeated` lists each measure's columns: {"sbp": ["sbp0", "sbp1"]}.

    Visits are numbered from 0 unless `times` names them. Subjects are numbered if there is no `id`.
    """
    known, wide = Declarations.of(data), with_text_names(data)
    groups = {name: as_names(columns) for name, columns in repeated.items()}
    used = [column for columns in groups.values() for column in columns]
    for column in used:
        require_known(column, wide.columns, "column")
    times = list(range(max(map(len, groups.values()), default=0)) if times is None else times)
    if len(times) < 2 or any(len(columns) != len(times) for columns in groups.values()):
        raise DataError("Each repeated measure needs one column for each of two or more visits.")
    rest = wide.drop(columns=used)
    if taken := [name for name in (time, *groups) if name in rest]:
        raise DataError(f"The data have a column {listed(taken)} already; choose another name.")
    if id not in rest:
        rest.insert(0, id, np.arange(1, len(rest) + 1))
    parts = [
        rest.assign(**{time: when}, **{name: wide[columns[j]] for name, columns in groups.items()})
        for j, when in enumerate(times)
    ]
    long = pd.concat(parts, ignore_index=True)
    if isinstance(times[0], str):
        long[time] = pd.Categorical(long[time], times, ordered=True)
    real = {
        name: [v for column in columns for v in known.real.get(column, [])]
        for name, columns in groups.items()
    }
    types = {
        name: known.types[columns[0]]
        for name, columns in groups.items()
        if columns[0] in known.types
    }
    return replace(
        known,
        independent=False,
        real=real | known.real,
        types=types | known.types | {id: "identifier"},
    ).attached_to(long)
