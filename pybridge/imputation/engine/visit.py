"""One regression of the sampler, and what a method sees when the sampler visits it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from pybridge.data.columns import Column
from pybridge.imputation.engine.bounds import Bounds
from pybridge.imputation.engine.chains import Chains
from pybridge.imputation.engine.scale import LogScale
from pybridge.imputation.engine.support import Support
from pybridge.numerics.donors import as_uniform
from pybridge.numerics.linalg import Array, gram

Draw = Callable[["Visit"], Array]

_PROPOSALS = 10  # for a hole, where bounds or the analysis model choose among them


@dataclass(frozen=True, eq=False)
class Step:
    column: Column
    method: Draw
    terms: Array
    """The positions in the design of the intercept and the predictors."""
    fitted: Array
    """Marks the rows that the regression learns from."""
    wanted: Array | None = None
    """Which of the column's holes this step fills, if not all."""
    bounds: Bounds = field(default_factory=Bounds)
    scale: LogScale | None = None
    within: str | None = None
    """A two-valued column whose value a donor must share with its recipient."""
    compatible: bool = False
    """The analysis model's likelihood weighs this regression's draws."""
    key: int = field(init=False, default_factory=count().__next__)
    """Finds the step's memory, on whichever machine the chains continue."""

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.fitted)

    @cached_property
    def y(self) -> Array:
        return self.column.values[self.rows]

    @cached_property
    def support(self) -> Array:
        seen = np.unique(self.y)
        return seen[~np.isnan(seen)]

    @cached_property
    def possible(self) -> Support:
        ends = (
            np.nan if np.ndim(end) else float(end) for end in (self.bounds.low, self.bounds.high)
        )
        return Support.of(self.y[~np.isnan(self.y)]).within(*ends)

    @cached_property
    def wanted_rows(self) -> Array:
        return (
            self.column.missing_rows
            if self.wanted is None
            else self.column.missing_rows[self.wanted]
        )

    @cached_property
    def learns_from_imputed(self) -> bool:
        return bool(self.fitted[self.column.missing_rows].any())

    @cached_property
    def weights(self) -> Array:
        return self.fitted[None].astype(np.float32)

    @cached_property
    def codes(self) -> Array:
        return np.searchsorted(self.support, np.nan_to_num(self.column.values, nan=-np.inf))[
            None
        ].astype(np.float32)

    @cached_property
    def learns_from_observed(self) -> bool:
        return bool((self.fitted != self.column.missing).all())


class Visit:
    """A method takes a Visit and returns its imputations: an array (chains, missing rows).

    Several chains are visited at once, so arrays have a leading axis of chains. Predictors are
    standardised, factors are indicators, and the first term is an intercept. A factor's values
    are the positions of its levels, from 0.

    y: the observed values, (observed rows,).
    x_observed, x_missing: (chains, terms, rows).
    random.generators: one NumPy Generator for each chain.
    bounds: the lowest and highest value allowed: numbers, or one for each missing row.
    memory: a dict that lasts from one sweep to the next.

    >>> def hot_deck(visit):
    ...     rows = visit.x_missing.shape[-1]
    ...     return [random.choice(visit.y, rows) for random in visit.random.generators]
    >>> pb.impute(pb.demo_cohort(), method={"delirium": hot_deck}, m=2, seed=1).m
    2
    """

    def __init__(self, chains: Chains, step: Step) -> None:
        self.chains, self.step = chains, step
        self.y = step.y
        self._bounds = step.bounds.take(step.wanted_rows)
        self.bounds = self._bounds.low, self._bounds.high
        self.likelihood: Callable[[Array], Array] | None = None
        """In a compatible step, the outcome's log-likelihood of candidates for the holes."""
        self.basis: Array | None = None
        """(chains, terms, all terms), if the predictors are combinations of the design's terms."""
        self.random = chains.random
        self.memory = chains.state.memory[step.key]

    @property
    def x_observed(self) -> Array:
        return self.chains.gather(self.step.rows).take(self.step.terms, axis=1).astype(float)

    @property
    def x_missing(self) -> Array:
        if self.basis is not None:
            return self.basis @ self.at_wanted
        return self.at_wanted.take(self.step.terms, axis=1).astype(float, copy=False)

    @cached_property
    def at_missing(self) -> Array:
        """The whole design in the rows where the column is missing."""
        return self.chains.gather(self.step.column.missing_rows)

    @property
    def at_wanted(self) -> Array:
        wanted = self.step.wanted
        return self.at_missing if wanted is None else self.at_missing.take(wanted, axis=-1)

    def gram(self) -> Array:
        """The fitted rows' cross-product: the total, less the few rows left out."""
        step, chains = self.step, self.chains
        if len(step.rows) == len(step.fitted):
            return chains.gram
        others = (
            self.at_missing
            if step.learns_from_observed
            else chains.gather(np.flatnonzero(~step.fitted))
        )
        # The ridge outweighs the rounding in that difference, and nothing else.
        ridge = 8 * np.finfo(others.dtype).eps * others.shape[-1]
        return chains.gram - gram(others) + ridge * np.eye(others.shape[1])

    def x_single(self) -> Array:
        """The predictors in every row, in single precision, which is far below sampling error."""
        chains = self.chains
        if self.basis is not None:
            return self.basis.astype(np.float32) @ chains.select(np.arange(chains.layout.width))
        return chains.select(self.step.terms)

    def codes(self) -> Array:
        """Each row's position among the values seen; 0 in rows that are not fitted."""
        column, codes = self.step.column, self.step.codes
        if self.step.learns_from_imputed:
            codes = np.repeat(codes, self.chains.count, axis=0)
            current = np.nan_to_num(self.chains.state.cells[column.name], nan=-np.inf)
            codes[:, column.missing_rows] = np.searchsorted(self.step.support, current)
        return codes

    def values(self) -> Array:
        """(chains or 1, fitted rows): the column as it now stands."""
        if not self.step.learns_from_imputed:
            return self.y[None]
        return self.chains.values(self.step.column.name, self.step.rows)

    @cached_property
    def known(self) -> tuple[Array, Array]:
        """Those values, and the same on the step's scale."""
        values = self.values()
        return values, self.to_scale(values)

    def response(self) -> Array | None:
        """The scaled values with 0 in the other rows, unless the design holds them already."""
        if self.step.scale is None:
            return None
        scaled = self.known[1]
        response = np.zeros((len(scaled), len(self.step.fitted)))
        response[:, self.step.rows] = scaled
        return response

    def to_scale(self, values: Array) -> Array:
        if self.step.scale:
            return self.step.scale.forward(values)
        return self.chains.layout.encode(self.step.column.name, values)[..., 0, :]

    def from_scale(self, scaled: Array) -> Array:
        if self.step.scale:
            return self.step.scale.back(scaled)
        return self.chains.layout.decode(self.step.column.name, scaled)

    @property
    def draws(self) -> int:
        """How many values a method for numbers draws for each hole, for `choose`."""
        return _PROPOSALS if self.likelihood or self._bounds.given else 1

    def uniform(self) -> Array:
        """(chains, draws, missing rows)."""
        size = self.draws * len(self.step.wanted_rows)
        return as_uniform(self.random.words(size)).reshape(self.chains.count, self.draws, -1)

    def choose(self, drawn: Array) -> Array:
        """One of each hole's draws that lies within its bounds, in proportion to the likelihood.

        The current value competes with them, which makes the choice an exact MCMC move.
        """
        if self.draws == 1:
            return drawn[:, 0]
        if self.likelihood:
            name, state = self.step.column.name, self.chains.state
            current = state.drawn.get(name, state.cells[name])
            drawn = np.concatenate([current[:, None], drawn], axis=1)
        weight = self.likelihood(drawn) if self.likelihood else np.zeros(drawn.shape)
        if self._bounds.given:
            weight[~self._bounds.hold(drawn)] = -np.inf
        chosen = np.take_along_axis(drawn, self.lot(exponentiated(weight))[:, None], axis=1)
        return chosen[:, 0].clip(*self.bounds)

    def lot(self, weights: Array) -> Array:
        """For each row, a position drawn in proportion to weights (chains, positions, rows)."""
        total = weights.sum(axis=1)
        position = np.zeros(weights.shape[::2], np.intp)
        left = self.random.uniform(weights.shape[-1]) * total
        for j in range(weights.shape[1] - 1):
            left -= weights[:, j]
            position += left > 0
        return position

    def prior(self) -> Array:
        if "prior" not in self.memory:
            self.memory["prior"] = self.chains.layout.prior[
                np.ix_(self.step.terms, self.step.terms)
            ]
        return self.memory["prior"]


def exponentiated(log_weights: Array) -> Array:
    """Weights (chains, positions, rows), of which each row's largest is 1 unless all are 0."""
    return np.exp(log_weights - np.maximum(log_weights.max(axis=1, keepdims=True), -1e30))
