"""The state of a batch of chains: a design matrix for each, overwritten in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pybridge.data.columns import Column
from pybridge.imputation.engine.layout import Layout
from pybridge.numerics.linalg import Array, apply, combine, cross, gram, row_blocks

_LOOSE = 2e-3  # the least eigenvalue of the terms' correlations


class Streams:
    """One random generator per chain. Each draw has shape (chains, size)."""

    def __init__(self, seeds: Sequence[np.random.SeedSequence]) -> None:
        self.generators = [np.random.default_rng(seed) for seed in seeds]

    def uniform(self, size: int) -> Array:
        return self._fill(np.random.Generator.random, size)

    def words(self, size: int) -> Array:
        """Of 16 random bits each."""
        words = [generator.bit_generator.random_raw(size // 4 + 1) for generator in self.generators]
        return np.array(words).view(np.uint16)[:, :size]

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
    """A design (chains, terms, rows) and its cross-product `gram`, kept up to date.

    Sweeps are bound by memory traffic. So the complete columns are held once for all chains, and
    the standardised design is in single precision. So are the products that update `gram`, unless
    some column nearly follows from the others.
    """

    def __init__(self, layout: Layout, state: State) -> None:
        self.layout = layout
        self.state = state
        self.random = state.random
        self.count = len(state.random.generators)
        self.sweeps_left = 0
        self.precision: Any = np.float64

    @cached_property
    def own(self) -> Array:
        """The terms that differ between chains."""
        layout = self.layout
        own = np.empty((self.count, layout.width - layout.fixed, layout.table.rows), np.float32)
        for name, column in layout.columns.items():
            if column.missing_rows.size:
                terms = own[:, layout.own(layout.blocks[name])]
                terms[:] = layout.block(name, column.values)
                terms[..., column.missing_rows] = _finite(
                    layout.block(name, self.state.cells[name])
                )
        if layout.extra_columns:
            own[:, layout.own(layout.extra)] = self._nonlinear(np.arange(layout.table.rows))
        return own

    @cached_property
    def gram(self) -> Any:
        rows = np.arange(self.layout.table.rows)
        return sum(gram(self.gather(rows[b])) for b in row_blocks(len(rows), self.layout.width))

    def choose_precision(self) -> None:
        """Before each sweep, since a tight fit shows only once the imputations follow it."""
        scale = np.sqrt(np.diagonal(self.gram[0])).clip(1e-30)
        loose = np.linalg.eigvalsh(self.gram[0] / np.outer(scale, scale))[0] > _LOOSE
        if not loose and self.precision == np.float32:
            del self.gram
        self.precision = np.float32 if loose else np.float64

    def gather(self, rows: Array) -> Array:
        """The whole design in these rows."""
        layout = self.layout
        part = np.empty((self.count, layout.width, len(rows)), np.float32)
        part[:, : layout.fixed] = layout.shared.take(rows, axis=1)
        for own, out in zip(self.own, part, strict=True):
            own.take(rows, axis=-1, out=out[layout.fixed :], mode="clip")  # "raise" would copy
        return part.astype(self.precision, copy=False)

    def select(self, terms: Array) -> Array:
        """These terms in every row, in a buffer that the next call overwrites."""
        layout = self.layout
        fixed = terms < self.layout.fixed
        part = self._buffer[:, : len(terms)]
        for j, term in enumerate(terms.tolist()):
            part[:, j] = layout.shared[term] if fixed[j] else self.own[:, term - layout.fixed]
        return part

    @cached_property
    def _buffer(self) -> Array:
        return np.empty((self.count, self.layout.width, self.layout.table.rows), np.float32)

    def predict(self, coefficients: Array) -> Array:
        """(chains, rows), from coefficients of the whole design."""
        single = coefficients.astype(np.float32)
        fixed = self.layout.fixed
        predicted = combine(single[:, fixed:], self.own)
        predicted += single[:, :fixed] @ self.layout.shared
        return predicted

    def cross(self, response: Array) -> Array:
        """(chains, terms): the design's products with a response (chains or 1, rows)."""
        response = response.astype(self.precision)
        own = apply(self.own, np.broadcast_to(response, (self.count, response.shape[1])))
        common = np.broadcast_to(response @ self.layout.shared.T, (self.count, self.layout.fixed))
        return np.concatenate([common, own], axis=1, dtype=float)

    def values(self, name: str, rows: Array) -> Array:
        """A column's current values in these rows: (chains, rows), or (1, rows) if observed."""
        column = self.layout.table[name]
        if not column.missing[rows].any():
            return column.values[None, rows]
        return filled_rows(column, self.state.cells[name], rows)

    def reset(self, cells: dict[str, Array]) -> None:
        """Fill many columns' holes. The design is built again when it is next needed."""
        self.state.cells.update(cells)
        for stale in ("own", "gram"):
            self.__dict__.pop(stale, None)

    def put(self, name: str, values: Array, at_missing: Array | None = None) -> None:
        """Fill a column's holes. `at_missing` is the design in those rows, if already gathered."""
        missing_rows = self.layout.columns[name].missing_rows
        at_missing = self.gather(missing_rows) if at_missing is None else at_missing
        self.state.cells[name] = values
        self._replace(
            self.layout.blocks[name],
            missing_rows,
            _finite(self.layout.block(name, values)),
            at_missing,
        )
        if name in self.layout.extra_columns:
            self._replace(
                self.layout.extra, missing_rows, self._nonlinear(missing_rows), at_missing
            )

    def _replace(self, span: slice, rows: Array, new: Array, at_rows: Array) -> None:
        # Only these terms' rows and columns of the cross-product change, and only by these rows.
        total = self.gram
        new = new.astype(np.float32)
        change = new - at_rows[:, span]
        correction = at_rows[:, span] @ change.mT
        at_rows[:, span] = new
        total[:, span] += cross(change, at_rows)
        total[:, span, span] += correction
        total[:, :, span] = total[:, span].mT.copy()
        self.own[:, self.layout.own(span), rows] = new

    def _nonlinear(self, rows: Array) -> Array:
        values = {name: self.values(name, rows) for name in self.layout.extra_columns}
        return _finite(self.layout.nonlinear_terms(values))


def _finite(terms: Array) -> Array:
    """A value that does not apply enters the design at its column's mean."""
    return terms if np.isfinite(terms.sum()) else np.where(np.isfinite(terms), terms, 0.0)


def filled_rows(column: Column, cells: Array, rows: Array) -> Array:
    """(draws, these rows) of a column, from its imputed cells (draws, missing rows)."""
    values = np.tile(column.values[rows], (len(cells), 1))
    missing = np.flatnonzero(column.missing[rows])
    values[:, missing] = cells[:, np.searchsorted(column.missing_rows, rows[missing])]
    return values
