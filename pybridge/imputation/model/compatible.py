"""Substantive-model-compatible imputation (Bartlett, Seaman, White and Carpenter, 2015).

A covariate is drawn from its own model, given the other covariates, times the analysis model's
likelihood. Ordinary chained equations replace that product by a regression on the outcome, which
suits neither nonlinear terms, nor skewed covariates, nor models of counts and survival.

Auxiliaries predict the covariate less the part of them that the outcome explains. That is the
joint model p(covariates) p(outcome | covariates) p(auxiliaries | both), in which an auxiliary that
tracks the outcome cannot bend the middle factor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pybridge.imputation.engine.chains import Chains
from pybridge.imputation.engine.layout import Layout
from pybridge.imputation.engine.visit import Draw, Step, Visit
from pybridge.imputation.methods.logreg import draw_logistic
from pybridge.imputation.methods.negbin import draw_counts, log_likelihood
from pybridge.imputation.methods.norm import norm
from pybridge.imputation.methods.posterior import draw_linear, draw_near_mode, not_converged
from pybridge.imputation.model.substantive import Substantive
from pybridge.numerics.cox import Cox, tied
from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array, combine
from pybridge.numerics.residual_shape import ResidualShape

Density = Callable[[Array, Array], Array]
"""The outcome's log-likelihood in some rows, at linear predictors (chains, candidates, rows)."""


class OutcomeModel:
    """The analysis model in the terms of a layout. It learns from all rows, imputed ones too."""

    def __init__(
        self,
        substantive: Substantive,
        layout: Layout,
        fitted: Array,
        auxiliary: Array,
        curved: Sequence[str],
    ) -> None:
        """`auxiliary` has the auxiliaries' positions in the design; `curved` get their curve."""
        self.substantive, self.layout, self.auxiliary = substantive, layout, auxiliary
        table = layout.table
        terms = layout.terms(substantive.as_they_stand, curved=curved, nonlinear=True)
        self.stand_ins = layout.terms(substantive.stand_ins)[1:]
        self.given = np.concatenate([terms, self.stand_ins])
        if substantive.model == "Cox":
            self.time, status = (e.values(table.observed)[0] for e in substantive.formula.response)
            self.event = status == substantive.event
            fitted = fitted & np.isfinite(self.time + status)
            terms = terms[1:]
        self.step = Step(table[substantive.outcome], norm, terms, fitted)

    def loosening(self, step: Step) -> Step:
        """The step between the direct opening sweeps and this compatible one.

        A direct regression puts an outlying outcome down to its covariate, and a compatible step
        seldom lets go of a value that fits the outcome. So a hole keeps its value with probability
        R², of the outcome on the column, and otherwise is drawn from the column's own model as
        the observed rows give it.
        """
        layout, name = self.layout, step.column.name
        own = np.arange(layout.width)[layout.blocks[name]]
        with_column = np.concatenate([step.terms, own, layout.extra_with(name)])
        method = partial(_loosened, step.method, with_column, self.stand_ins[-1])
        observed = step.fitted & ~step.column.missing
        return replace(step, method=method, fitted=observed, compatible=False)

    def draw(self, chains: Chains) -> Outcome:
        models = {
            "linear": self._linear,
            "logistic": self._logistic,
            "count": self._count,
            "Cox": self._cox,
        }
        slopes = np.zeros((chains.count, self.layout.width))
        slopes[:, self.step.terms], density = models[self.substantive.model](
            Visit(chains, self.step)
        )
        return Outcome(self, chains, slopes, density)

    def _linear(self, visit: Visit) -> tuple[Array, Density]:
        name = self.substantive.outcome
        rows = np.arange(self.layout.table.rows)
        lookup = partial(visit.chains.values, rows=rows)
        expression = self.substantive.response
        if expression is None:
            y = self.layout.encode(name, lookup(name))[:, 0]
            response = None
        else:
            seen = np.ma.masked_invalid(expression.values(self.layout.table.observed))
            y = (expression.values(lookup) - seen.mean()) / (seen.std() or 1)
            y = response = np.where(np.isfinite(y), y, 0) * self.step.fitted
        draw = draw_linear(visit, response)
        eta = visit.chains.predict(draw.drawn).take(self.step.rows, axis=1)
        bootstrap = visit.random.exponential(len(self.step.rows))
        shape = visit.memory["shape"] = ResidualShape.fitted(
            y.take(self.step.rows, axis=1), eta, bootstrap, visit.memory.get("shape")
        )

        def density(rows: Array, eta: Array) -> Array:
            return shape.log_density(y.take(rows, axis=1)[:, None], eta)

        return draw.drawn[:, self.step.terms], density

    def _logistic(self, visit: Visit) -> tuple[Array, Density]:
        y = visit.codes()
        return draw_logistic(visit), lambda rows, eta: BINOMIAL.evaluate(y[:, None, rows], eta)[1]

    def _count(self, visit: Visit) -> tuple[Array, Density]:
        slopes, dispersion = draw_counts(visit)

        def density(rows: Array, eta: Array) -> Array:
            y = visit.chains.values(self.substantive.outcome, rows)
            return log_likelihood(y[:, None], eta, dispersion[..., None])

        return slopes, density

    def _cox(self, visit: Visit) -> tuple[Array, Density]:
        """Given the coefficients, each event adds an exponential step to the baseline hazard."""
        used = self.step.rows
        terms = len(self.step.terms)
        x = visit.x_single().take(used, axis=-1).astype(float)
        event = self.event[used]
        whole = Cox(x, tied(self.time[used]), event, np.ones(len(used)), None)
        slopes = draw_near_mode(visit, whole.of_sets, visit.prior(), np.zeros(terms))
        baseline = np.zeros((visit.chains.count, len(self.time)))
        baseline[:, used] = whole.log_baseline(slopes, visit.random.exponential(event.sum()))
        if not (baseline < np.inf).all():
            raise not_converged(visit)

        def density(rows: Array, eta: Array) -> Array:
            return self.event[rows] * eta - np.exp(eta + baseline[:, None, rows])

        return slopes, density


def _loosened(method: Draw, with_column: Array, outcome: int, visit: Visit) -> Array:
    state, name = visit.chains.state, visit.step.column.name
    gram = visit.chains.gram + 1e-6 * np.eye(visit.chains.layout.width)

    def unexplained(terms: Array) -> Array:
        cross = gram[:, terms, outcome]
        slopes = np.linalg.solve(gram[:, terms[:, None], terms], cross[..., None])[..., 0]
        return gram[:, outcome, outcome] - np.vecdot(slopes, cross)

    explained = 1 - unexplained(with_column) / unexplained(visit.step.terms)
    current = state.drawn.get(name, state.cells[name])
    kept = visit.random.uniform(current.shape[1]) < explained[:, None]
    return np.where(kept, current, method(visit))


@dataclass(frozen=True, eq=False)
class Outcome:
    """The analysis model with its parameters drawn, for one sweep."""

    model: OutcomeModel
    chains: Chains
    slopes: Array
    density: Density

    def visit(self, step: Step) -> Visit:
        visit = Visit(self.chains, step)
        visit.likelihood = partial(self._likelihood, step, visit.at_missing)
        if np.isin(step.terms, self.model.auxiliary).any():
            visit.basis = self._residualising[:, step.terms]
        return visit

    def _likelihood(self, step: Step, at_missing: Array, candidates: Array) -> Array:
        """For values (chains or 1, candidates, holes or 1) of the step's column."""
        layout, name, missing_rows = self.chains.layout, step.column.name, step.column.missing_rows
        span = layout.blocks[name]
        extra = layout.extra_with(name)
        others = self.slopes.copy()
        others[:, span] = others[:, extra] = 0
        with np.errstate(all="ignore"):
            eta = combine(others, at_missing)[:, None]
            eta = eta + layout.effect(name, self.slopes[:, span], candidates)
            if extra.size:
                eta += self._nonlinear(name, missing_rows, np.broadcast_to(candidates, eta.shape))
            found = self.density(missing_rows, eta)
        found[..., ~self.model.step.fitted[missing_rows]] = 0
        # A value outside a term's domain is impossible.
        return np.where(np.isfinite(eta) & ~np.isnan(found), found, -np.inf)

    def _nonlinear(self, name: str, missing_rows: Array, candidates: Array) -> Array:
        layout = self.chains.layout
        extra = self.chains.layout.extra_with(name)
        values = {other: self.chains.values(other, missing_rows) for other in layout.extra_columns}
        tiled = {other: np.tile(own, candidates.shape[1]) for other, own in values.items()}
        terms = layout.nonlinear_terms(
            tiled | {name: candidates.reshape(len(candidates), -1)}, name
        )
        # A term with a value that does not apply is at its mean, whatever the candidate.
        for other, own in values.items():
            if other != name and np.isnan(own).any():
                shared = np.isin(extra, layout.extra_with(other))[:, None]
                terms = np.where(shared & np.isnan(tiled[other])[:, None], 0, terms)
        return combine(self.slopes[:, extra], terms).reshape(candidates.shape)

    @cached_property
    def _residualising(self) -> Array:
        """(chains, terms, terms): from the design to one whose auxiliaries lack the outcome's part.

        That part is drawn from a multivariate regression of them on the analysis model's variables.
        """
        chains, layout = self.chains, self.chains.layout
        a, w, y = self.model.auxiliary, self.model.given, self.model.stand_ins
        gram = chains.gram + 1e-6 * layout.table.rows * np.eye(layout.width)
        inverse = np.linalg.inv(gram[:, w[:, None], w])
        cross = gram[:, w[:, None], a]
        slopes = inverse @ cross
        errors = (gram[:, a[:, None], a] - cross.mT @ slopes) / max(1, layout.table.rows - len(w))
        noise = chains.random.normal(len(a) * len(y)).reshape(-1, len(a), len(y))
        spread = np.linalg.cholesky(inverse[:, -len(y) :, -len(y) :])
        drawn = slopes[:, -len(y) :].mT + np.linalg.cholesky(errors) @ noise @ spread.mT
        basis = np.tile(np.eye(layout.width), (chains.count, 1, 1))
        basis[:, a[:, None], y] = -drawn
        return basis
