"""Generalised linear and Cox models, many imputations at a time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from pybridge.errors import ModelError, Notice
from pybridge.models.estimators.estimator import Estimator, Solved
from pybridge.models.sample import Sample
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN, POISSON
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Solution, WarmStart, estimate
from pybridge.text import counted

_EXACT = 1 - 1e-13  # an R-squared that leaves only rounding
_OVERDISPERSED, _BEYOND_CHANCE = 1.2, 0.01  # Pearson's dispersion, and its p-value


class _Separated(Exception):
    """It marks the terms along which the likelihood rises for ever."""


class Glm(Estimator):
    """Each batch starts from the last, since imputations differ little."""

    def __init__(self, sample: Sample, *, within: Array | None = None) -> None:
        """With `within`, the terms are those combinations (its rows) of the model matrix's."""
        super().__init__(sample)
        if self.regression.family is COX:
            self._require_plain_sandwich("A Cox model")
        if not self.parameters:
            raise ModelError("The model has no terms to estimate.")
        self._within = within
        self._warm = WarmStart()
        self._parts: list[Solution] = []

    def batches(self) -> list[range]:
        return self.sample.batches()

    def solve(self, draws: range) -> Solved:
        problem = self.sample.problem(draws)
        if (missing := np.isnan(problem.y[0])).any():
            problem = problem.take(~missing)
        if self._within is not None:
            problem = replace(problem, x=self._within @ problem.x)
        found = estimate(problem, firth=self.firth, sandwich=self.sandwich, warm=self._warm)
        if found.residual_df.min() < 1:
            unit = "events" if problem.family is COX else "usable rows"
            raise ModelError(
                f"There are too few {unit} for the {counted(len(self.parameters), 'term')} of "
                f"{self.regression.formula}. Fit fewer terms."
            )
        if found.separating.any() and not self.firth:
            raise _Separated(found.separating.any(axis=0))
        self._parts.append(found)
        return Solved(found.coefficients, found.covariance, problem.x.shape[-1])

    def run(self) -> Solved:
        """Separation in one data set brings Firth's penalty to all."""
        try:
            return super().run()
        except _Separated as separated:
            self._note_separation(*separated.args)
        self.firth = True
        self._warm = WarmStart()
        self._parts = []
        return super().run()

    def solution(self) -> Solution:
        """The engine's own account of every data set."""
        if not self._parts:
            self.run()
        return Solution.join(self._parts)

    def finish(self) -> None:
        found = self.solution()
        family = self.regression.family
        if self.sample.pooled or family.free_dispersion:
            self.complete_df = float(found.residual_df[0])
        if family is COX:
            events = found.residual_df[0] + np.isfinite(found.coefficients[0]).sum()
            self.figures = {"events": int(events), "log_likelihood": -found.deviance.mean() / 2}
            return
        self.figures = {"deviance": found.deviance.mean()}
        if family is not BINOMIAL:
            self.figures["dispersion"] = found.pearson.mean()
        if family is GAUSSIAN:
            self.figures |= self._explained(found)
        if family is POISSON and not self.sandwich:
            self._note_overdispersion(found)

    def _explained(self, found: Solution) -> dict[str, float]:
        formula = self.regression.formula
        unexplained = found.deviance / found.null_deviance
        adjusted = unexplained * (found.rows - formula.intercept) / found.residual_df
        r_squared = _mean_r_squared(1 - unexplained)
        if r_squared > _EXACT:
            raise ModelError(
                f"The predictors determine '{formula.outcome_label}' exactly, so there is no "
                "error to estimate. Leave out what it was computed from."
            )
        return {
            "sigma": np.sqrt(found.pearson.mean()),
            "r_squared": r_squared,
            "adj_r_squared": _mean_r_squared(1 - adjusted),
        }

    def _note_separation(self, separating: Array) -> None:
        fact = (
            f"Separation: {self._named(separating)} predicts the outcome perfectly in some rows, "
            "so no finite maximum-likelihood estimate exists. The model was fitted with Firth's "
            "penalty."
        )
        remedy = "Its Wald interval is only a rough guide."
        self.notices.append(Notice("separation", fact, remedy, self._columns(separating)))

    def _note_overdispersion(self, found: Solution) -> None:
        dispersion = found.pearson.mean()
        df = found.residual_df.min()
        if dispersion > _OVERDISPERSED and chdtrc(df, dispersion * df) < _BEYOND_CHANCE:
            fact = (
                f"The counts are overdispersed (Pearson dispersion {dispersion:.1f}), so Poisson "
                "standard errors are too small."
            )
            remedy = "Use the quasipoisson or negative_binomial family, or robust errors."
            self.notices.append(Notice("overdispersed", fact, remedy))


def _mean_r_squared(values: Array) -> float:
    """Averaged on Fisher's z scale (Harel, 2009), as mice::pool.r.squared."""
    if len(values) == 1 or values.min() <= 0 or values.max() >= _EXACT:
        return float(values.mean())
    return float(np.tanh(np.arctanh(np.sqrt(values)).mean()) ** 2)
