"""How each stage gets from incomplete rows to a selected model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.table import Table
from pybridge.formula.formula import Formula
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute_table
from pybridge.models.regression import Regression
from pybridge.numerics.families import COX
from pybridge.parallel import ALONE, Progress, Workers, silent
from pybridge.screens.attendance import Attendance
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage, select
from pybridge.weighting.weights import PositivityError, Weights

_EVENTS_PER_TERM = 5  # Vittinghoff and McCulloch (2007)


@dataclass(frozen=True)
class Procedure:
    question: Question
    used: tuple[str, ...]
    """The outcome, the candidates and the auxiliaries."""
    m: int
    iterations: int | None

    def impute(
        self, table: Table, seed: int, workers: Workers = ALONE, progress: Progress = silent
    ) -> Imputations:
        """Compatibly with the model of all candidates, of which every model tried is a case.

        If the outcome says too little to fit that one, then with the model of those kept.
        """
        question, base = self.question, self.question.base
        terms = sum(table[name].width for name in question.candidates)
        ample = _information(base, table) >= _EVENTS_PER_TERM * terms
        regression = question.regression(question.candidates if ample else question.keep)
        options = regression.imputation_options(
            self.used, protected=() if ample else question.candidates
        )
        return impute_table(table, options, self.m, self.iterations, seed, workers, progress)

    def weigh(self, table: Table, one: Stage) -> Stage:
        """A row needs the outcome and the screened candidates; complete columns predict that."""
        question, needed = self.question, [*self.question.base.formula.outcomes, *one.screened]
        attendance = Attendance.of(table, question.base, needed, self.used)
        weights = Weights(
            attendance, Formula((), attendance.known(map(attendance.term, self.used)))
        )
        if failure := weights.positivity_failure():
            raise PositivityError(failure)
        available = tuple(
            name
            for name in question.candidates
            if not table[name].missing[attendance.observed].any()
        )
        return select(table, replace(question, candidates=available), weights=weights)

    def develop(self, headline: str, table: Table, seed: int) -> Stage:
        """The stage that gave this headline, from the start."""
        if headline == "imputed":
            return select(self.impute(table, seed), self.question)
        one = select(table, self.question)
        return self.weigh(table, one) if headline == "weighted" else one


def _information(base: Regression, table: Table) -> float:
    """The events, or the non-events if they are fewer; for other outcomes, the rows observed."""
    y = base.response(table.observed)[0]
    events, rows = np.nansum(y), np.isfinite(y).sum()
    if base.event is None:
        return rows
    return events if base.family is COX else min(events, rows - events)
