"""One regression of the sampler, and what a method sees when the sampler visits it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from pybridge.data.columns import Column
from pybridge.imputation.chains import Chains
from pybridge.numerics.linalg import Array, gram

Method = Callable[["Visit"], Array]


@dataclass(frozen=True, eq=False)
class Step:
    column: Column
    method: Method
    terms: Array
    """The positions in the design of the intercept and the predictors."""
    fitted: Array
    """Marks the rows that the regression learns from."""
    wanted: Array | None = None
    """Which of the column's holes this step fills, if not all."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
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
    bounds: the lowest and highest value allowed.
    memory: a dict that lasts from one sweep to the next.
    """

    def __init__(self, chains: Chains, step: Step) -> None:
        self.chains, self.step = chains, step
        self.y, self.bounds = step.y, step.bounds
        self.random, self.memory = chains.random, chains.state.memory[step.key]

    @property
    def x_observed(self) -> Array:
        return self.chains.gather(self.step.rows).take(self.step.terms, axis=1).astype(float)

    @property
    def x_missing(self) -> Array:
        return self.at_wanted.take(self.step.terms, axis=1).astype(float, copy=False)

    @cached_property
    def at_holes(self) -> Array:
        """The whole design in the rows where the column is missing."""
        return self.chains.gather(self.step.column.holes)

    @property
    def at_wanted(self) -> Array:
        wanted = self.step.wanted
        return self.at_holes if wanted is None else self.at_holes.take(wanted, axis=-1)

    def gram(self) -> Array:
        """The fitted rows' cross-product: the total, less the few rows left out."""
        step, chains = self.step, self.chains
        others = (
            self.at_holes
            if step.learns_from_observed
            else chains.gather(np.flatnonzero(~step.fitted))
        )
        # The ridge outweighs the rounding in that difference, and nothing else.
        ridge = 8 * np.finfo(others.dtype).eps * others.shape[-1]
        return chains.gram - gram(others) + ridge * np.eye(others.shape[1])

    def x_single(self) -> Array:
        """The predictors in every row, in single precision, which is far below sampling error."""
        return self.chains.select(self.step.terms)

    def codes(self) -> Array:
        """Each row's position among the values seen; 0 in rows that are not fitted."""
        column, codes = self.step.column, self.step.codes
        if self.step.fitted[column.holes].any():
            codes = np.repeat(codes, self.chains.count, axis=0)
            current = np.nan_to_num(self.chains.state.cells[column.name], nan=-np.inf)
            codes[:, column.holes] = np.searchsorted(self.step.support, current)
        return codes

    def prior(self) -> Array:
        if "prior" not in self.memory:
            self.memory["prior"] = self.chains.layout.prior[
                np.ix_(self.step.terms, self.step.terms)
            ]
        return self.memory["prior"]
