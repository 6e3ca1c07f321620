"""Substantive-model-compatible imputation (Bartlett, Seaman, White and Carpenter, 2015).

The joint model is p(covariates) p(outcome | covariates) p(auxiliaries | both), with the analysis
model in the middle. Ordinary chained equations replace that product by a linear regression, which
attenuates interactions, squares and splines. Auxiliaries come last because one that tracks the
outcome would bend the middle factor if it were conditioned on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pybridge.imputation.methods.logreg import draw_logistic
from pybridge.imputation.methods.posterior import draw_linear
from pybridge.imputation.visit import Step, Visit
from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array, combine

_PROPOSALS = 20


@dataclass(frozen=True, eq=False)
class Compatible:
    """A method: propose from a column's own factor, then choose by the later factors.

    The current value competes with the proposals, which makes the choice an exact MCMC move.
    Every factor learns from all rows, imputed ones included.
    """

    proposal: Step
    outcome: Step
    auxiliary: Array
    """The positions in the design of the auxiliaries' terms."""

    @staticmethod
    def of(own: Step, outcome: Step, auxiliary: Array) -> Compatible:
        wanted = np.tile(np.arange(len(own.column.holes)), _PROPOSALS)
        return Compatible(replace(own, wanted=wanted), outcome, auxiliary)

    def __call__(self, visit: Visit) -> Array:
        chains, column = visit.chains, visit.step.column
        current = chains.state.drawn.get(column.name, chains.state.cells[column.name])
        proposed = self.proposal.method(Visit(chains, self.proposal))
        candidates = np.concatenate([current, proposed], axis=1)
        terms = chains.layout.encode(column.name, candidates)
        log_weight = -np.log(visit.random.exponential(candidates.shape[1]))  # the Gumbel-max trick
        if column is not self.outcome.column:
            log_weight += self._outcome_likelihood(visit, candidates, terms)
        if self.auxiliary.size:
            log_weight += self._auxiliary_likelihood(visit, terms)
        shape = (chains.count, _PROPOSALS + 1, -1)
        best = log_weight.reshape(shape).argmax(axis=1)
        return np.take_along_axis(candidates.reshape(shape), best[:, None], axis=1)[:, 0]

    def _outcome_likelihood(self, visit: Visit, candidates: Array, terms: Array) -> Array:
        chains, column, outcome = visit.chains, visit.step.column, Visit(visit.chains, self.outcome)
        layout, rows = chains.layout, np.tile(column.holes, _PROPOSALS + 1)
        if self.outcome.column.kind == "continuous":
            _, slopes, sigma = draw_linear(outcome)
        else:
            slopes, sigma = np.zeros(chains.gram.shape[:2]), None
            slopes[:, self.outcome.terms] = draw_logistic(outcome)
        varying = [(layout.spans[column.name], terms)]
        if column.name in layout.extra_columns:
            values = {name: chains.values(name, rows) for name in layout.formula_columns}
            varying.append(
                (layout.extra, layout.nonlinear_terms(values | {column.name: candidates}))
            )
        eta = np.zeros(candidates.shape)
        with np.errstate(all="ignore"):
            for span, block in varying:
                eta += combine(slopes[:, span], block)
                slopes[:, span] = 0
            eta += np.tile(combine(slopes, visit.at_holes), _PROPOSALS + 1)
            if sigma is None:
                found = BINOMIAL.evaluate(outcome.codes()[:, rows], eta)[1]
            else:
                y = chains.select(layout.terms([self.outcome.column.name])[1:])[:, 0, rows]
                found = -0.5 * ((y - eta) / sigma) ** 2
        # A value outside a term's domain is impossible.
        return np.where(np.isfinite(eta), found * self.outcome.fitted[rows], -np.inf)

    def _auxiliary_likelihood(self, visit: Visit, terms: Array) -> Array:
        """Under a multivariate regression a = B'w + e on the model's variables, with B drawn."""
        chains, layout, a = visit.chains, visit.chains.layout, self.auxiliary
        outcome = np.arange(layout.width)[layout.spans[self.outcome.column.name]]
        w = np.union1d(self.outcome.terms[self.outcome.terms < layout.extra.start], outcome)
        gram = chains.gram + 1e-8 * layout.table.rows * np.eye(layout.width)
        square, cross = (
            gram[:, w[:, None], w] + 1e-3 * layout.prior[w[:, None], w],
            gram[:, w[:, None], a],
        )
        slopes = np.linalg.solve(square, cross)
        root = np.linalg.cholesky(
            (gram[:, a[:, None], a] - cross.mT @ slopes)
            / max(1, layout.table.rows - len(w) - len(a))
        )
        # In units of the errors, where the columns of B are independent.
        noise = visit.random.normal(len(w) * len(a)).reshape(-1, len(w), len(a))
        slopes = (
            np.linalg.solve(root, slopes.mT)
            + np.linalg.solve(np.linalg.cholesky(square).mT, noise).mT
        )
        residual = np.linalg.solve(root, visit.at_holes[:, a]) - slopes @ visit.at_holes[:, w]
        span = layout.spans[visit.step.column.name]
        own = slopes[..., (span.start <= w) & (w < span.stop)]
        change = terms - np.tile(visit.at_holes[:, span], _PROPOSALS + 1)
        pull = np.tile(own.mT @ residual, _PROPOSALS + 1)
        return (change * (pull - 0.5 * own.mT @ own @ change)).sum(axis=1)
