"""The state of a batch of chains: a design matrix for each, overwritten in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pybridge.imputation.layout import Layout
from pybridge.numerics.linalg import Array, cross, row_blocks


class Streams:
    """One random generator per chain. Each draw has shape (chains, size)."""

    def __init__(self, seeds: Sequence[np.random.SeedSequence]) -> None:
        self.generators = [np.random.default_rng(seed) for seed in seeds]

    def uniform(self, size: int) -> Array:
        return self._fill(np.random.Generator.random, size)

    def normal(self, size: int) -> Array:
        return self._fill(np.random.Generator.standard_normal, size)

    def exponential(self, size: int) -> Array:
        return self._fill(np.random.Generator.standard_exponential, size)

    def integers(self, high: int, size: int) -> Array:
        return (self.uniform(size) * high).astype(np.intp)

    def chi_square(self, df: float | Array) -> Array:
        draws = [generator.chisquare(df) for generator in self.generators]
        return np.array(draws).reshape(len(draws), -1)

    def _fill(self, draw: Any, size: int) -> Array:
        out = np.empty((len(self.generators), size))
        for generator, row in zip(self.generators, out, strict=True):
            draw(generator, out=row)
        return out


@dataclass
class State:
    """All that a batch needs to go on from where it stopped."""

    random: Streams
    cells: dict[str, Array] = field(default_factory=dict)
    """(chains, holes) for each incomplete column."""
    drawn: dict[str, Array] = field(default_factory=dict)
    """For a conditional column, the value each hole would have if it applied."""
    memory: defaultdict[object, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))


class Chains:
    """`design` is (chains, terms, rows) and `gram` its cross-product, kept up to date.

    Sweeps are bound by memory traffic, so the standardised design is in single precision. Its
    cross-product, on which tight fits depend, and the imputed values are in double.
    """

    def __init__(self, layout: Layout, state: State) -> None:
        self.layout, self.state, self.random = layout, state, state.random
        self.count = len(state.random.generators)
        self.sweeps_left = 0

    @cached_property
    def design(self) -> Array:
        layout = self.layout
        design = np.empty((self.count, layout.width, layout.table.rows), np.float32)
        design[:, 0] = 1.0
        for name, column in layout.columns.items():
            design[:, layout.spans[name]] = layout.encode(name, column.values)
            if column.holes.size:
                terms = _finite(layout.encode(name, self.state.cells[name]))
                design[:, layout.spans[name], column.holes] = terms
        if layout.extra_columns:
            design[:, layout.extra] = self._nonlinear(np.arange(layout.table.rows))
        return design

    @cached_property
    def gram(self) -> Any:
        blocks = row_blocks(self.layout.table.rows, self.layout.width)
        return sum(x @ x.mT for x in (self.design[..., b].astype(float) for b in blocks))

    def gather(self, rows: Array) -> Array:
        """The design in these rows, in double precision."""
        return self.design.take(rows, axis=-1).astype(float)

    def values(self, name: str, rows: Array) -> Array:
        """A column's current values in these rows: (chains, rows), or (1, rows) if observed."""
        column = self.layout.table[name]
        values, open_ = column.values[None, rows], np.flatnonzero(column.missing[rows])
        if open_.size:
            values = np.repeat(values, self.count, axis=0)
            values[:, open_] = self.state.cells[name][:, np.searchsorted(column.holes, rows[open_])]
        return values

    def reset(self, cells: dict[str, Array]) -> None:
        """Fill many columns' holes. The design is built again when it is next needed."""
        self.state.cells.update(cells)
        for stale in ("design", "gram"):
            self.__dict__.pop(stale, None)

    def put(self, name: str, values: Array, at_holes: Array | None = None) -> None:
        """Fill a column's holes. `at_holes` is the design in those rows, if already gathered."""
        holes = self.layout.columns[name].holes
        at_holes = self.gather(holes) if at_holes is None else at_holes
        self.state.cells[name] = values
        self._replace(
            self.layout.spans[name], holes, _finite(self.layout.encode(name, values)), at_holes
        )
        if name in self.layout.extra_columns:
            self._replace(self.layout.extra, holes, self._nonlinear(holes), at_holes)

    def _replace(self, span: slice, rows: Array, new: Array, at_rows: Array) -> None:
        # Only these terms' rows and columns of the cross-product change, and only by these rows.
        gram, new = self.gram, new.astype(np.float32)
        change = new - at_rows[:, span]
        correction = at_rows[:, span] @ change.mT
        at_rows[:, span] = new
        gram[:, span] += cross(change, at_rows)
        gram[:, span, span] += correction
        gram[:, :, span] = gram[:, span].mT.copy()
        self.design[:, span, rows] = new

    def _nonlinear(self, rows: Array) -> Array:
        values = {name: self.values(name, rows) for name in self.layout.formula_columns}
        return _finite(self.layout.nonlinear_terms(values))


def _finite(terms: Array) -> Array:
    """A value that does not apply enters the design at its column's mean."""
    return terms if np.isfinite(terms.sum()) else np.where(np.isfinite(terms), terms, 0.0)
