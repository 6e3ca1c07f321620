"""How each stage gets from incomplete rows to a selected model."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pybridge.data.formula import Formula
from pybridge.data.table import Table
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute_table
from pybridge.imputation.specification import Wishes
from pybridge.parallel import ALONE, Progress, Workers, silent
from pybridge.screens.attendance import Attendance
from pybridge.study.candidate_tests import Question
from pybridge.study.selection import Stage, select
from pybridge.weighting.weights import PositivityError, Weights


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
        wishes = Wishes(
            self.used, formula=self.question.regression(self.question.keep).for_imputation
        )
        return impute_table(table, wishes, self.m, self.iterations, seed, workers, progress)

    def weigh(self, table: Table, one: Stage) -> Stage:
        """A row needs the outcome and the screened candidates; complete columns predict that."""
        question, needed = self.question, [*self.question.base.formula.outcomes, *one.screened]
        attendance = Attendance.of(table, question.base, needed, None, None, self.used)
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
