"""From what the chains drew to a value for every hole of the data as given."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pybridge.data.table import Table
from pybridge.imputation.engine.chains import filled_rows
from pybridge.imputation.model.specification import Specification
from pybridge.imputation.sampling.batch import Batch
from pybridge.numerics.linalg import Array
from pybridge.relations.derivation import Derivation


def gather(
    table: Table, spec: Specification, work: Sequence[Batch], m: int, random: np.random.Generator
) -> dict[str, Array]:
    """The batches' cells, placed among the holes of the data as given."""
    cells = {}
    for column in table.columns(spec.known):
        name, missing = column.name, column.missing_rows
        if missing.size:
            cells[name] = np.tile(spec.table[name].values[missing], (m, 1))
        for batch in work:
            if name in batch.state.cells:
                rows = batch.rows[batch.sampler.table[name].missing_rows]
                draws = slice(batch.draws.start, batch.draws.stop)
                cells[name][draws, np.searchsorted(missing, rows)] = batch.state.cells.pop(name)
    completion = Completion(table, spec.table, cells, m)
    for band in spec.leading_bands:
        if band.parts[0].name not in (*spec.bounds, *spec.conditions):  # The user's rules prevail.
            completion.keep_within(band, random)
    for derivation in spec.derivations:
        completion.constrain(derivation, random)
    for derivation in spec.derivations:
        completion.derive(derivation)
    return cells


@dataclass(frozen=True, eq=False)
class Completion:
    """`cells` is (m, holes) for columns of `table`, and is changed in place."""

    table: Table
    settled: Table
    """With the holes filled that follow exactly."""
    cells: dict[str, Array]
    m: int

    def current(self, name: str, rows: Array) -> Array:
        if name in self.cells:
            return filled_rows(self.table[name], self.cells[name], rows)
        return np.tile(self.table[name].values[rows], (self.m, 1))

    def _store(self, name: str, rows: Array, values: Array) -> None:
        missing = self.settled[name].missing[rows]
        if missing.any():
            places = np.searchsorted(self.table[name].missing_rows, rows[missing])
            self.cells[name][:, places] = values[:, missing]

    def constrain(
        self, derivation: Derivation, random: np.random.Generator, fixed: Collection[str] = ()
    ) -> None:
        """An observed total constrains its imputed parts, other than those `fixed`."""
        target = self.settled[derivation.target.name]
        parts = [part.name for part in derivation.parts]
        rows = np.flatnonzero(~target.missing & ~self.settled.complete_rows(parts))
        if not rows.size:
            return
        values = {name: self.current(name, rows) for name in parts}
        free = {name: self.settled[name].missing[rows] & (name not in fixed) for name in parts}
        if derivation.discrete:
            derivation.swap(values, free, target.values[rows], random)
        if target.kind == "continuous":
            derivation.reconcile(values, free, target.values[rows])
        for name in parts:
            self._store(name, rows, values[name])

    def keep_within(self, band: Derivation, random: np.random.Generator) -> None:
        """An imputed measurement lies in its row's band, whether observed or imputed."""
        name = band.parts[0].name
        rows = self.settled[name].missing_rows
        values = {name: self.current(name, rows)}
        free = {name: np.ones(len(rows), bool)}
        band.swap(values, free, self.current(band.target.name, rows), random)
        self._store(name, rows, values[name])

    def derive(self, derivation: Derivation) -> None:
        """A missing total follows from its parts."""
        name = derivation.target.name
        rows = self.settled[name].missing_rows
        if rows.size:
            self._store(name, rows, derivation.compute(partial(self.current, rows=rows)))


def fill_empty_rows(
    table: Table, cells: dict[str, Array], empty: Array, random: np.random.Generator
) -> None:
    """A completed row drawn at random is a draw from the joint distribution."""
    if not empty.any():
        return
    m = len(next(iter(cells.values())))
    donors = random.choice(np.flatnonzero(~empty), (m, empty.sum()))
    for name, values in cells.items():
        column = table[name]
        for imputed, rows in zip(values, donors, strict=True):
            completed = column.values.copy()
            completed[column.missing_rows] = imputed
            imputed[empty[column.missing_rows]] = completed[rows]
