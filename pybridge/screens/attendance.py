"""The data for a model of being observed: who was at risk, who was seen, and their history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.data.table import Table
from pybridge.design.panel import PREVIOUS, Panel
from pybridge.errors import DataError, Notice
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, Term, columns_of, parse_formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.models.regression import Regression
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

# A few stray holes should not keep a column out of the model for all the other rows.
_STRAY = 0.05  # of the incomplete rows


@dataclass(frozen=True, eq=False)
class Attendance:
    """Rows are those of `table`, which for long data is the full grid of visits."""

    history: Table
    """What could be known of each row whether or not it was observed."""
    observed: Array
    at_risk: Array
    panel: Panel | None
    notices: tuple[Notice, ...]
    columns: tuple[str, ...]
    needed: tuple[str, ...]
    stray: tuple[str, ...]
    """Those who lack one of these are set aside."""

    @staticmethod
    def of(regression: Regression, needed: list[str], also: Sequence[str] = ()) -> Attendance:
        """A row is observed if it has all of `needed`; a visit, if every earlier one was too."""
        build = _of_visits if regression.design.id else _of_rows
        return build(regression, tuple(needed), also)

    @property
    def table(self) -> Table:
        return self.panel.table if self.panel else self.history

    @property
    def responded(self) -> Array:
        """Whether each row at risk was observed."""
        return self.observed[self.at_risk]

    def known(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        """The terms that have a value in every row at risk."""
        return tuple(term for term in terms if not self.incomplete(columns_of(term)))

    def incomplete(self, names: Iterable[str]) -> list[str]:
        return [c.name for c in self.history.columns(names) if c.missing[self.at_risk].any()]

    def term(self, name: str) -> Term:
        return (Expression.parse(name, self.history),)

    def parse(self, text: str | None, usual: Iterable[Term]) -> Formula:
        """The user's model of being observed; or else those of the usual terms that are known."""
        formula = missingness_model(text, self.history, self.known(usual))
        if incomplete := self.incomplete(formula.predictors):
            raise DataError(
                f"{listed(incomplete)} in the missingness model has missing values. Use complete "
                "columns, or impute instead."
            )
        return formula

    def matrix(self, formula: Formula) -> Array:
        """(1, terms, rows at risk), with an intercept for each visit.

        The first visit, which has no history, gets coefficients of its own.
        """
        rows = np.flatnonzero(self.at_risk)
        x = built_on(ModelMatrix(formula), self.history, rows)
        if not np.isfinite(x).all():
            raise DataError(f"A term of the missingness model {formula} is undefined in some rows.")
        if self.panel is None:
            return x
        visit = self.panel.visit[rows]
        blocks = [x, visit[None, None] == np.arange(1, len(self.panel.visits))[:, None]]
        if (visit == 0).any():
            blocks.append(x * (visit == 0))
        return np.concatenate(blocks, axis=1)


def missingness_model(text: str | None, table: Table, usual: tuple[Term, ...]) -> Formula:
    return parse_formula(text, table, one_sided=True) if text else Formula((), usual)


def built_on(matrix: ModelMatrix, table: Table, rows: Array) -> Array:
    return matrix.build(lambda name: table[name].values[None, rows], 1, len(rows))


def _of_rows(regression: Regression, needed: tuple[str, ...], also: Sequence[str]) -> Attendance:
    table = regression.table
    names = (*regression.columns, *needed, *also)
    at_risk = ~table.empty_rows(names)
    observed = table.complete_rows(needed)
    few = _STRAY * (at_risk & ~observed).sum()
    columns = table.columns(regression.columns)
    stray = tuple(c.name for c in columns if 0 < (c.missing & at_risk).sum() <= few)
    kept = table.complete_rows(stray)
    notices = tuple(_set_aside(at_risk & ~kept, "row", stray))
    return Attendance(table, observed & kept, at_risk & kept, None, notices, names, needed, stray)


def _of_visits(regression: Regression, needed: tuple[str, ...], also: Sequence[str]) -> Attendance:
    names = (*regression.columns, *also)
    panel = regression.panel(*also, varying=[PREVIOUS])
    table = panel.table
    columns = table.columns(regression.columns)
    stray = tuple(c.name for c in columns if c.name in panel.by_subject and c.missing.any())
    kept = table.complete_rows(stray)
    complete = (table.complete_rows(needed) & kept).reshape(panel.shape)
    observed = np.logical_and.accumulate(complete, axis=1)
    first = panel.visit == 0
    notices = (*panel.notices, *_set_aside(first & ~kept, "subject", stray))
    if later := int((complete & ~observed).sum()):
        fact = (
            "A subject's first incomplete visit counts as dropout, which leaves out "
            f"{counted(later, 'later visit')}."
        )
        notices += (Notice("gap_as_dropout", fact),)
    some_never_seen = (kept[first] & ~observed[:, 0]).any()
    at_risk = np.insert(observed[:, :-1], 0, some_never_seen, axis=1).ravel() & kept
    history = _history(regression, panel, names)
    return Attendance(history, observed.ravel(), at_risk, panel, notices, names, needed, stray)


def _history(regression: Regression, panel: Panel, names: Sequence[str]) -> Table:
    """The panel with `yp`, and with each changing column as it was before the visit."""
    table = panel.with_previous(regression.response(panel.table.observed)[0][0])
    changing = set(names) - panel.by_subject - panel.by_visit - {PREVIOUS}
    earlier = {name: panel.carried(table[name].values, lag=1) for name in changing}
    earlier[PREVIOUS] = table[PREVIOUS].values
    # Before the first visit nothing is known; any constant says so.
    started = {
        name: np.where(panel.visit == 0, np.nanquantile(values, 0.5, method="nearest"), values)
        for name, values in earlier.items()
        if not np.isnan(values).all()
    }
    return table.with_values(started)


def _set_aside(lacking: Array, unit: str, names: tuple[str, ...]) -> Iterator[Notice]:
    if names:
        count = counted(int(lacking.sum()), unit)
        fact = f"Set aside for lacking {listed(names)}, as if completely at random: {count}."
        yield Notice("set_aside", fact, "", names)
