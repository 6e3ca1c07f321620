"""How each stage gets from incomplete rows to a selected model."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pybridge.data.table import Table
from pybridge.formula.formula import Formula
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute_table
from pybridge.parallel import ALONE, Progress, Workers, silent
from pybridge.screens.attendance import Attendance
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage, select
from pybridge.study.decision import Headline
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
        question = self.question
        ample = question.outcomes_per_term(table, question.candidates) >= _EVENTS_PER_TERM
        regression = question.regression(question.candidates if ample else question.keep)
        protected = () if ample else question.candidates
        options = regression.imputation_options(self.used, protected=protected)
        return impute_table(table, options, self.m, self.iterations, seed, workers, progress)

    def weigh(self, table: Table, one: Stage) -> Stage:
        """A row needs the outcome and the screened candidates; complete columns predict that."""
        question = self.question
        base = replace(question.base, design=question.base.design.on(table))
        attendance = Attendance.of(base, [*base.formula.outcomes, *one.screened], self.used)
        terms = attendance.known(map(attendance.term, self.used))
        weights = Weights(attendance, Formula((), terms))
        if failure := weights.positivity_failure(base.formula.outcome_label):
            raise PositivityError(failure)
        candidates = table.columns(question.candidates)
        available = tuple(c.name for c in candidates if not c.missing[attendance.observed].any())
        return select(table, replace(question, candidates=available), weights=weights)

    def develop(self, headline: Headline, table: Table, seed: int) -> Stage:
        """The stage that gave this headline, from the start."""
        if headline == "imputed":
            return select(self.impute(table, seed), self.question)
        one = select(table, self.question)
        return self.weigh(table, one) if headline == "weighted" else one
