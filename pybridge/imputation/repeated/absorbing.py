"""States that nobody leaves, such as death, in the conditions of long data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pybridge.data.columns import Column
from pybridge.design.panel import Panel
from pybridge.errors import Notice
from pybridge.formula.expression import Expression
from pybridge.formula.syntax import Call, Node, names_in
from pybridge.imputation.model.conditions import Condition
from pybridge.numerics.linalg import Array
from pybridge.text import counted


@dataclass(frozen=True, eq=False)
class Absorbing:
    """A clause about one repeated column whose truth changes in one direction only.

    What is imputed is whether a subject not yet in the state enters it at each visit.
    """

    column: Column
    name: str
    recorded: Array
    """(subjects, visits): 1 in the state, 0 before it, NaN where the column is missing."""
    known: Array
    """As `recorded`, with all that follows from other visits and from observed values."""
    notice: Notice

    @staticmethod
    def among(panel: Panel, conditions: Iterable[Condition], names: set[str]) -> list[Absorbing]:
        """Those of the conditions' clauses that are about one of `names`; one for each column."""
        conditions = list(conditions)
        found = dict[str, Absorbing]()
        for tree in (tree for one in conditions for tree in clauses(one.test.tree)):
            clause = Expression(tree, panel.table, in_formula=False)
            if len(clause.columns) != 1 or clause.columns[0] not in names - set(found):
                continue
            column = panel.table[clause.columns[0]]
            truth = np.where(column.missing, np.nan, clause.values(panel.table.observed)[0] != 0)
            for final in (False, True):
                recorded = (truth if final else 1 - truth).reshape(panel.shape)
                entered = (_since(recorded == 0) & (recorded == 1)).any()
                if entered and not (_since(recorded == 1) & (recorded == 0)).any():
                    known = _known(panel, column, recorded, conditions)
                    notice = _notice(clause, final, known)
                    found[column.name] = Absorbing(column, clause.label, recorded, known, notice)
        return list(found.values())

    @property
    def entries(self) -> Array:
        """The records that show the hazard: those that follow a record outside the state.

        Survival can be inferred over a gap but the visit of a death cannot, so using inferred
        values would bias the hazard down.
        """
        at_risk = np.insert(self.recorded[:, :-1] == 0, 0, True, axis=1)
        return np.where(at_risk, self.recorded, np.nan).ravel()

    @property
    def carried(self) -> Array:
        """The column, with a value of the state in each hole that is known to be in it."""
        values = self.column.values
        inside = values[self.recorded.ravel() == 1][0]
        return np.where(self.column.missing & (self.known.ravel() == 1), inside, values)

    def filled(self, entries: Array, outside: Array, random: np.random.Generator) -> Array:
        """The column's holes, from its values `outside` the state and (m, rows) of `entries`."""
        subjects, visits = self.known.shape
        enters = (entries.reshape(-1, subjects, visits) == 1) & (self.known != 0)
        earliest = (self.known == 0).sum(axis=1)
        latest = (self.known != 1).sum(axis=1)
        onset = np.where(enters.any(axis=2), enters.argmax(axis=2), visits)
        # An entry known to lie in a gap, but not drawn there, is as likely at any of its visits.
        onset = np.where(onset > latest, random.integers(earliest, latest + 1, onset.shape), onset)

        grid = self.column.values.reshape(subjects, visits)
        inside = self.recorded == 1
        own = grid[np.arange(subjects), inside.argmax(axis=1)]
        state = np.where(inside.any(axis=1), own, random.choice(grid[inside], onset.shape))
        # A regression can draw past the values found outside the state, or have none to learn from.
        before = grid[self.recorded == 0]
        outside = np.where(np.isnan(outside), random.choice(before, outside.shape), outside)
        outside = outside.clip(before.min(), before.max())
        subject, visit = np.divmod(self.column.missing_rows, visits)
        return np.where(visit >= onset[:, subject], state[:, subject], outside)


def clauses(tree: Node) -> Iterator[Node]:
    if isinstance(tree, Call) and tree.function in ("&", "|", "!", "("):
        for part in tree.arguments:
            yield from clauses(part)
    elif names_in(tree):
        yield tree


def _since(marks: Array) -> Array:
    return np.logical_or.accumulate(marks, axis=1)


def _known(panel: Panel, column: Column, recorded: Array, conditions: list[Condition]) -> Array:
    """Someone with a score is alive, and so was at every earlier visit."""
    table = panel.table
    shown = {}
    for state in (0, 1):
        opposite = np.full((1, table.rows), column.values[recorded.ravel() == 1 - state][0])
        supposing = table.with_values({column.name: opposite[0]})
        contradicted = [
            one.test.values(supposing.observed)[0] == 1 - one.implied(table)
            for one in conditions
            if column.name in one.test.columns
        ]
        shown[state] = (np.any(contradicted, axis=0) & column.missing).reshape(panel.shape)
    outside = (recorded == 0) | (shown[0] & ~shown[1] & ~_since(recorded == 1))
    outside = _since(outside[:, ::-1])[:, ::-1]
    inside = _since((recorded == 1) | (shown[1] & ~shown[0] & ~outside))
    return np.where(outside, 0, np.where(inside, 1, np.nan))


def _notice(clause: Expression, final: bool, known: Array) -> Notice:
    fact = (
        f"Once {clause.label} is {str(final).lower()} for a subject it never changes in these "
        "data, so it does not in the imputations."
    )
    if not (unknown := int(np.isnan(known).sum())):
        return Notice("absorbing_state", fact, "", clause.columns)
    fact += f" It is unknown at {counted(unknown, 'visit')}, and was imputed there."
    return Notice(
        "absorbing_state",
        fact,
        "If you know it at those visits, give it in the data.",
        clause.columns,
    )
