"""The families that bring a likelihood of their own: negative binomial, ordinal, multinomial."""

from __future__ import annotations

import numpy as np

from pybridge.errors import DataError, ModelError
from pybridge.families.categorical import ORDINAL
from pybridge.families.likelihood import LikelihoodFamily
from pybridge.models.estimators.estimator import Estimator, Solved
from pybridge.models.sample import Sample
from pybridge.numerics.families import CATEGORIES

_MAX_OUTCOME_LEVELS = 30


class OwnLikelihood(Estimator):
    def __init__(self, sample: Sample, family: LikelihoodFamily) -> None:
        super().__init__(sample)
        self._require_plain_sandwich(f"The {family} family")
        formula = self.regression.formula
        if not formula.intercept or (formula.offsets and not family.takes_offset):
            offset = "" if family.takes_offset else ", and takes no offset"
            raise DataError(f"The {family} family needs an intercept{offset}.")
        self.family = family
        self._values = np.unique(sample.problem(range(1)).y)
        self._levels = self._named_levels() if family.outcomes == CATEGORIES else []
        self.parameters = family.parameters(sample.matrix.parameters, self._levels)

    def solve(self, draws: range) -> Solved:
        problem = self.sample.problem(draws)
        if self._levels and not np.array_equal(np.unique(problem.y), self._values):
            raise ModelError(
                f"A level of '{self.regression.formula.outcome_label}' is among the rows used in "
                "only some imputations. The coefficients would not mean the same in each. Merge "
                "levels."
            )
        coefficients, covariance = self.family.estimate(problem, self.sandwich)
        rows = problem.x.shape[-1]
        if self.sample.pooled and draws.start == 0:
            people = problem.weights.sum() if self.regression.weight_kind == "frequency" else rows
            self.complete_df = float(max(1, people - np.isfinite(coefficients).sum()))
        return Solved(coefficients[None], covariance[None], rows)

    def finish(self) -> None:
        self.notices += self.family.notices(self.regression.formula.outcome_label, self._levels)

    def _named_levels(self) -> list[str]:
        outcome = self.regression.formula.response[0]
        values = self._values
        if not 2 <= len(values) <= _MAX_OUTCOME_LEVELS:
            raise DataError(
                f"The {self.family} family takes 2 to {_MAX_OUTCOME_LEVELS} levels; "
                f"'{outcome.label}' has {len(values):,}."
            )
        unordered = outcome.levels and self.sample.table[outcome.columns[0]].kind == "nominal"
        if self.family is ORDINAL and unordered and len(values) > 2:
            raise DataError(
                f"Give the order of the levels of '{outcome.label}': --types "
                f'"{outcome.label}=low,middle,high" (types= in pb.read).'
            )
        return list(map(outcome.word, values))
