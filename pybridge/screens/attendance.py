"""The data for a model of being observed: who was at risk, who came, and what was known before."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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

_STRAY = 0.05  # of the incomplete rows


@dataclass(frozen=True, eq=False)
class Attendance:
    """Rows are those of `table`, which for long data is the full grid of visits."""

    table: Table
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
    outcome: str = ""

    @staticmethod
    def of(
        table: Table, regression: Regression, needed: list[str], also: Sequence[str] = ()
    ) -> Attendance:
        """A row is observed if it has all of `needed`; a visit, if every earlier one was too."""
        if regression.design.id is None:
            at_risk = ~table.empty_rows([*regression.columns, *needed, *also])
            observed = table.complete_rows(needed)
            # A few stray holes should not keep a column out of the model for all the others.
            few = _STRAY * (at_risk & ~observed).sum()
            stray = [
                c.name
                for c in table.columns(regression.columns)
                if 0 < (c.missing & at_risk).sum() <= few
            ]
            kept = table.complete_rows(stray)
            return Attendance(
                table,
                table,
                observed & kept,
                at_risk & kept,
                None,
                _set_aside(at_risk & ~kept, "row", stray),
                (*regression.columns, *needed, *also),
                tuple(needed),
                tuple(stray),
            )
        names = [*regression.columns, *also]
        panel = regression.panel(*also, varying=[PREVIOUS])
        table, first = panel.table, panel.visit == 0
        stray = [
            c.name
            for c in table.columns(regression.columns)
            if c.name in panel.by_subject and c.missing_rows.size
        ]
        kept = table.complete_rows(stray)
        complete = (table.complete_rows(needed) & kept).reshape(panel.shape)
        observed = np.logical_and.accumulate(complete, axis=1)
        history = panel.with_previous(regression.response(table.observed)[0][0])
        changing = set(names) - panel.by_subject - panel.by_visit - {PREVIOUS}
        earlier = {name: panel.carried(table[name].values, lag=1) for name in changing}
        # Before the first visit nothing is known; any constant says so.
        earlier = {
            name: np.where(first, np.nanquantile(values, 0.5, method="nearest"), values)
            for name, values in (earlier | {PREVIOUS: history[PREVIOUS].values}).items()
            if not np.isnan(values).all()
        }
        notices = [*panel.notices, *_set_aside(first & ~kept, "subject", stray)]
        if later := int((complete & ~observed).sum()):
            notices.append(
                Notice(
                    "gap_as_dropout",
                    "A subject's first incomplete visit counts as dropout, which leaves out "
                    f"{counted(later, 'later visit')}.",
                )
            )
        some_never_came = (kept[first] & ~observed[:, 0]).any()
        at_risk = np.insert(observed[:, :-1], 0, some_never_came, axis=1).ravel() & kept
        label = regression.formula.outcome_label
        return Attendance(
            table,
            history.with_values(earlier),
            observed.ravel(),
            at_risk,
            panel,
            tuple(notices),
            tuple(names),
            tuple(needed),
            tuple(stray),
            label,
        )

    def known(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        """The terms that have a value in every row at risk."""
        return tuple(term for term in terms if not self.incomplete(columns_of(term)))

    def incomplete(self, names: Iterable[str]) -> list[str]:
        return [
            column.name
            for column in self.history.columns(names)
            if column.missing[self.at_risk].any()
        ]

    def term(self, name: str) -> Term:
        return (Expression.parse(name, self.history),)

    def parse(self, text: str) -> Formula:
        formula = parse_formula(text, self.history, one_sided=True)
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
        x = ModelMatrix(formula).build(
            lambda name: self.history[name].values[None, rows], 1, len(rows)
        )
        if not np.isfinite(x).all():
            raise DataError(f"A term of the missingness model {formula} is undefined in some rows.")
        if self.panel is None:
            return x
        visit = self.panel.visit[rows]
        intercepts = visit[None, None] == np.arange(1, len(self.panel.visits))[:, None]
        own = [x * (visit == 0)] * bool((visit == 0).any())
        return np.concatenate([x, intercepts, *own], axis=1)


def _set_aside(lacking: Array, unit: str, names: list[str]) -> tuple[Notice, ...]:
    fact = (
        f"Set aside for lacking {listed(names)}, as if completely at random: "
        f"{counted(int(lacking.sum()), unit)}."
    )
    return (Notice("set_aside", fact, "", tuple(names)),) * bool(names)
