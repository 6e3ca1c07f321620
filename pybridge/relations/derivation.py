"""Columns that follow from others, and keeping the two consistent in both directions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Encoded, Table
from pybridge.errors import Notice
from pybridge.formula.expression import Expression, Lookup
from pybridge.numerics.linalg import Array
from pybridge.relations.linear import Relation, find_relations
from pybridge.text import listed

_DONORS = 400


@dataclass(frozen=True, eq=False)
class Derivation:
    target: Column
    parts: tuple[Column, ...]
    compute: Callable[[Lookup], Array]
    description: str
    definition: Expression | None = None
    """The user's, for a column that was not found to follow from others."""

    def swap(
        self,
        values: Mapping[str, Array],
        free: Mapping[str, Array],
        goal: Array,
        random: np.random.Generator,
    ) -> None:
        """Where the parts miss `goal`, fill their `free` cells from a complete row so as to hit it.

        This keeps scores whole and in range. Of the first few such donors, the nearest is taken.
        """
        complete = np.flatnonzero(~np.any([part.missing for part in self.parts], axis=0))
        tolerance = 1e-9 * np.nanstd(self.target.values)
        now_given = self.compute(values.__getitem__)
        goal = np.broadcast_to(goal, now_given.shape)
        draws, rows = np.nonzero(np.abs(now_given - goal) > tolerance)
        for start in range(0, len(rows) * bool(complete.size), 2000):
            draw = draws[start : start + 2000]
            row = rows[start : start + 2000]
            donors = random.choice(complete, (len(row), _DONORS))
            now = {p.name: values[p.name][draw, row, None] for p in self.parts}
            tried = {
                p.name: np.where(free[p.name][row, None], p.values[donors], now[p.name])
                for p in self.parts
            }
            hits = np.abs(self.compute(tried.__getitem__) - goal[draw, row, None]) <= tolerance
            distance = sum(
                ((tried[p.name] - now[p.name]) / np.nanstd(p.values)) ** 2 for p in self.parts
            )
            best = np.where(hits & (hits.cumsum(axis=1) <= 5), distance, np.inf).argmin(axis=1)
            found = np.flatnonzero(hits.any(axis=1))
            for name, options in tried.items():
                values[name][draw[found], row[found]] = options[found, best[found]]

    @property
    def discrete(self) -> bool:
        whole = all((part.support == np.rint(part.support)).all() for part in self.parts)
        return whole or self.target.kind != "continuous"

    def reconcile(
        self, values: Mapping[str, Array], free: Mapping[str, Array], goal: Array
    ) -> None:
        """Move the `free` cells of continuous parts, in place, until they give `goal`.

        Gauss-Newton steps share the discrepancy among the parts in proportion to their variances.
        """
        scales = {p.name: np.nanstd(p.values) for p in self.parts if p.kind == "continuous"}
        for _ in range(30):
            now = self.compute(values.__getitem__)
            gap = np.nan_to_num(goal - now, posinf=0, neginf=0)
            gap[np.abs(gap) <= 1e-12 * np.nanstd(self.target.values)] = 0
            if not gap.any():
                return
            slopes = {}
            for name, scale in scales.items():
                nudged = {**values, name: values[name] + 1e-5 * scale}
                change = np.nan_to_num(self.compute(nudged.__getitem__) - now, posinf=0, neginf=0)
                slopes[name] = free[name] * change / 1e-5
            total = sum(slope**2 for slope in slopes.values())
            for name, slope in slopes.items():
                step = np.divide(gap * slope, total, out=np.zeros_like(slope), where=total > 0)
                values[name][...] += scales[name] * np.clip(step, -2, 2)


def settle(table: Table, derivations: Sequence[Derivation]) -> Table:
    """Fill every hole that a derivation determines: a target, or the one part that it lacks."""
    for derivation in [*derivations, *reversed(derivations), *derivations]:
        target = table[derivation.target.name]
        parts = table.columns(part.name for part in derivation.parts)
        lacking = np.sum([part.missing for part in parts], axis=0)
        filled = {}
        for part in parts:
            rows = np.flatnonzero(part.missing & (lacking == 1) & ~target.missing)
            if rows.size:
                filled[part.name] = part.values.copy()
                others = {other.name: other.values[None, rows] for other in parts}
                filled[part.name][rows] = _solve(derivation, part, others, target.values[rows])
        if (target.missing & (lacking == 0)).any():
            computed = derivation.compute(table.observed)[0]
            usable = target.missing & np.isfinite(computed)
            filled[target.name] = np.where(usable, computed, target.values)
        table = table.with_values(filled)
    return table


def _solve(derivation: Derivation, part: Column, values: dict[str, Array], goal: Array) -> Array:
    """The value of `part` that gives `goal`, or NaN where there is not exactly one."""

    def hits() -> Array:
        tolerance = 1e-5 * np.nanstd(derivation.target.values)
        return np.abs(derivation.compute(values.__getitem__) - goal) <= tolerance

    if part.kind != "continuous":
        values[part.name] = np.repeat(part.support[:, None], len(goal), axis=1)
        found = hits()
        return np.where(found.sum(axis=0) == 1, part.support[found.argmax(axis=0)], np.nan)
    if derivation.target.kind != "continuous":
        return np.full(len(goal), np.nan)
    values[part.name] = np.full((1, len(goal)), np.nanmean(part.values))
    derivation.reconcile(values, {name: np.array(name == part.name) for name in values}, goal)
    whole = np.rint(values[part.name])
    values[part.name] = np.where(
        np.abs(values[part.name] - whole) < 1e-9 * np.nanstd(part.values), whole, values[part.name]
    )
    return np.where(hits(), values[part.name], np.nan)[0]


@dataclass(frozen=True)
class Redundancy:
    """What is left of some columns once those that follow from the others are set aside."""

    table: Table
    """With the holes filled that follow exactly."""
    names: list[str]
    derivations: list[Derivation]
    aliased: list[tuple[str, int]]
    """Single indicators of remaining factors that follow from other columns."""
    notices: list[Notice]


def set_aside_redundant(
    table: Table, names: Sequence[str], protect: Collection[str] = ()
) -> Redundancy:
    encoded = table.encode(names)
    relations = find_relations(encoded, protect)
    derivations, aliased, notices = [], [], []
    for position in dict.fromkeys(encoded.owner[r.target] for r in relations):
        column = encoded.columns[position]
        own = [r for r in relations if encoded.owner[r.target] == position]
        parts = [
            n for n in encoded.names(np.concatenate([r.parts for r in own])) if n != column.name
        ]
        if len(own) < column.width or any(position in encoded.owner[r.parts] for r in own):
            first = int(np.searchsorted(encoded.owner, position))
            aliased += [(column.name, r.target - first) for r in own]
            continue
        how = "an exact function" if len(parts) == 1 else "an exact linear combination"
        description = f"{how} of {listed(parts, most=len(parts))}"
        compute = _Linear(column, table.columns(parts), encoded, own)
        derivations.append(Derivation(column, tuple(compute.parts), compute, description))
        fact = (
            f"'{column.name}' is {description}, so it is left out of the models and filled from "
            "there."
        )
        notices.append(Notice("exact_relation", fact, "", (column.name, *parts)))
    derived = {derivation.target.name for derivation in derivations}
    kept = [name for name in names if name not in derived]
    return Redundancy(settle(table, derivations), kept, derivations, aliased, notices)


class _Linear:
    """A column from its relations. A discrete column takes the nearest of its own values."""

    def __init__(
        self, target: Column, parts: list[Column], encoded: Encoded, relations: list[Relation]
    ) -> None:
        self.target = target
        self.parts = parts
        self.spread = np.nanstd(target.values)
        positions = [[c.name for c in encoded.columns].index(part.name) for part in parts]
        terms = np.concatenate([np.flatnonzero(encoded.owner == p) for p in positions])
        slopes = np.zeros((len(relations), len(encoded.owner)))
        for row, relation in zip(slopes, relations, strict=True):
            row[relation.parts] = relation.slopes
        self.slopes = np.split(slopes[:, terms], np.cumsum([p.width for p in parts])[:-1], axis=1)
        self.constants = np.array([[relation.constant] for relation in relations])

    def __call__(self, lookup: Lookup) -> Array:
        terms = self.constants
        for part, slopes in zip(self.parts, self.slopes, strict=True):
            terms = terms + slopes @ part.encode(lookup(part.name))
        if self.target.kind == "continuous":
            whole = np.rint(terms[:, 0])  # A total of whole numbers stays whole.
            return np.where(np.abs(terms[:, 0] - whole) < 1e-9 * self.spread, whole, terms[:, 0])
        support = self.target.support
        corners = self.target.encode(support)
        distance = (corners**2).sum(axis=0)[:, None] - 2 * corners.T @ terms
        return np.where(np.isnan(terms[:, 0]), np.nan, support[distance.argmin(axis=1)])
