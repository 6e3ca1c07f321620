"""Who each row belongs to, at which visit and in which arm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import spell
from pybridge.data.identifiers import named_like_identifier
from pybridge.data.independence import refuse_shared_ids
from pybridge.data.table import Table
from pybridge.design.schedule import order_of_visits
from pybridge.errors import DataError, Notice, require_known
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

MAX_ARMS = 12
_FEWEST_CLUSTERS = 30  # for an identifier to be resampled by, unasked


@dataclass(frozen=True, eq=False)
class StudyDesign:
    """The columns that the user named, and what they say of this table's rows.

    With no `id`, the rows are taken to be independent.
    """

    table: Table
    id: str | None = None
    time: str | None = None
    arm: str | None = None
    reference: object = None
    """The arm with which the others are compared."""

    @staticmethod
    def of(table: Table, id: str | None, time: str | None, arm: str | None = None) -> StudyDesign:
        """For a job that takes independent rows, or else subjects with their visits."""
        if (id is None) != (time is None):
            raise DataError("For long data, give both id and time.")
        design = StudyDesign(table, id, time, arm)
        design.require_independent()
        return design

    def on(self, table: Table) -> StudyDesign:
        """The same design in other rows."""
        return self if table is self.table else replace(self, table=table)

    def require_independent(self, rows: Array | None = None) -> None:
        """Where no subjects were named, refuse any who repeat among `rows`."""
        if self.id is None and self.table.repeats:
            self.table.repeats.refuse(rows)

    def require_visits(self, what: str) -> None:
        if self.id is None or self.time is None:
            raise DataError(f"{what} needs a repeated-measures model with its id and time.")

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.id, self.time, self.arm) if name]

    @cached_property
    def subject(self) -> Array:
        """Each row's, as a code from 0."""
        id, table = self.id, self.table
        if id is None:
            return np.arange(table.rows)
        require_known(id, table.names, "column")
        if merged := table.declarations.merged.get(id):
            raise DataError(
                f"'{id}' has both {merged}, which were read as one number. If they are "
                f'two subjects, say: --types "{id}=identifier" (types= in pb.read).'
            )
        codes = table.frame[id].factorize(sort=True)[0]
        if (codes < 0).any():
            raise DataError(
                f"'{id}' is missing in data row {np.argmin(codes) + 1}; every row needs its "
                "subject."
            )
        refuse_shared_ids(table.frame, id)
        return codes

    @property
    def visit(self) -> Array:
        """Each row's, as a position in `visits`."""
        return self._schedule[0]

    @property
    def visits(self) -> tuple[str, ...]:
        """Their names, in order."""
        return self._schedule[1]

    @cached_property
    def arms(self) -> Column:
        assert self.arm is not None
        column = self.table[self.arm]
        if column.missing.any() or not column.modelled or len(column.support) > MAX_ARMS:
            raise DataError(
                f"The arm '{self.arm}' must be complete, and have 2 to {MAX_ARMS} values."
            )
        return column

    @cached_property
    def cluster(self) -> str | None:
        """The subjects' column if they repeat; or else the finest identifier, such as a site's."""
        table, declared = self.table, self.table.declarations
        if self.id:
            return self.id
        if table.repeats:
            return table.repeats.column
        if declared.independent:
            return None
        counts = {
            name: table.frame[name].nunique()
            for name in table.frame.columns
            if named_like_identifier(name) or declared.types.get(name) == "identifier"
        }
        finest = max(counts, key=counts.__getitem__, default=None)
        return finest if finest and 1 < counts[finest] < table.frame[finest].count() else None

    def for_resampling(self) -> StudyDesign:
        """Where no subjects were named, the clusters stand for them if there are enough."""
        if self.id or not self.cluster:
            return self
        codes = self.table.frame[self.cluster]
        usable = codes.nunique() >= _FEWEST_CLUSTERS and codes.notna().all()
        return replace(self, id=self.cluster) if usable else self

    def clustering_notices(self) -> list[Notice]:
        """For an analysis that takes rows as independent."""
        if not self.cluster:
            return []
        fact = (
            f"'{self.cluster}' repeats, but rows are treated as independent here, so standard "
            "errors may be wrong."
        )
        remedy = (
            "For repeated measures or clusters, give id (and time) to impute, and a model to fit."
        )
        return [Notice("rows_not_independent", fact, remedy, (self.cluster,))]

    @cached_property
    def _schedule(self) -> tuple[Array, tuple[str, ...]]:
        assert self.time is not None
        subject = self.subject
        column = self.table[self.time]
        if column.missing.any():
            raise DataError(
                f"'{self.time}' is missing in data row {column.missing_rows[0] + 1}; every row "
                "needs its visit."
            )
        cells = self.table.frame[self.time]
        _, first, visit = np.unique(column.values, return_index=True, return_inverse=True)
        names = [spell(cell) for cell in cells.iloc[first].tolist()]
        if not (column.numeric or _states_an_order(cells.dtype, names)):
            order = order_of_visits(names, self.time)
            visit = np.argsort(order)[visit]
            names = [names[j] for j in order]
        self._refuse_repeated_visits(subject * len(names) + visit, names)
        return visit, tuple(names)

    def _refuse_repeated_visits(self, cell: Array, names: list[str]) -> None:
        _, first, counts = np.unique(cell, return_index=True, return_counts=True)
        rows = first[counts > 1]
        if not rows.size:
            return
        ids = self.table.frame[self.id]
        pairs = [
            f"{self.id} {spell(ids.iloc[row])} at {self.time} {names[cell[row] % len(names)]}"
            for row in rows[:8]
        ]
        raise DataError(
            f"{counted(len(rows), 'visit')} occur more than once: {listed(pairs, quote='')}. Keep "
            "one row for each or, if these are different people, give each an id of their own."
        )


def _states_an_order(dtype: Any, names: list[str]) -> bool:
    """Levels in alphabetical order say nothing of time, unless they are declared to be ordered."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype.kind in "mM"
    alphabetical = names in (sorted(names), sorted(names, key=str.casefold))
    return bool(dtype.ordered) or dtype.categories.dtype.kind in "iuf" or not alphabetical
