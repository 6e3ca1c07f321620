"""An estimand is a grid of populations, their means on some scale, and contrasts of those."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pybridge.errors import ModelError, Notice
from pybridge.formula.expression import Lookup
from pybridge.formula.matrix import ModelMatrix
from pybridge.models.repeated import Mixed
from pybridge.models.sample import Sample
from pybridge.numerics.families import BINOMIAL, ExponentialFamily
from pybridge.numerics.linalg import Array, apply, combine

if TYPE_CHECKING:
    from pybridge.models.fit import Fit

MeanScale = Literal["link", "response", "log"]


@dataclass(frozen=True)
class Quantity:
    """A function of the coefficients in each imputation: values (m,) and gradient (m or 1, p)."""

    values: Array
    gradient: Array

    def __sub__(self, other: Quantity) -> Quantity:
        return Quantity(self.values - other.values, self.gradient - other.gradient)

    def __truediv__(self, divisor: float) -> Quantity:
        return Quantity(self.values / divisor, self.gradient / divisor)


@dataclass(frozen=True)
class Population:
    """Rows over which to average. `lookup` gives their columns in each batch of imputations."""

    lookup: Callable[[range], Lookup]
    size: int
    batches: Sequence[range]
    weights: Callable[[Lookup], Array] | None = None
    changes: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)

    @staticmethod
    def fitted(sample: Sample) -> Population:
        return Population(sample.lookup, len(sample.rows), sample.batches(), sample.weights)

    @staticmethod
    def of_columns(lookup: Lookup, size: int, draws: range) -> Population:
        return Population(lambda _: lookup, size, [draws])

    def at(self, name: str, value: float) -> Population:
        """Had every row that has this column had this value."""
        return self._with(name, lambda values: np.where(np.isnan(values), np.nan, value))

    def moved(self, name: str, step: float) -> Population:
        return self._with(name, lambda values: values + step)

    def _with(self, name: str, change: Callable[[Array], Array]) -> Population:
        return replace(self, changes={**self.changes, name: change})

    def inputs(self, matrix: ModelMatrix, actual: Lookup) -> tuple[Array, Array]:
        """The model matrix and the offset: one set for a whole batch, if it does not differ."""
        columns = {name: actual(name) for name in matrix.formula.predictors}
        columns |= {name: change(columns[name]) for name, change in self.changes.items()}
        sets = max(map(len, columns.values()), default=1)
        offset = matrix.formula.offset(columns.__getitem__)
        x = matrix.build(columns.__getitem__, sets, self.size)
        return x, np.zeros((1, self.size)) if offset is None else offset

    def mean(self, fit: Fit, scale: MeanScale) -> Quantity:
        """Over the rows that have a prediction. On the link scale any offset is left out."""
        values, gradients = [], []
        for draws in self.batches:
            actual = self.lookup(draws)
            x, offset = self.inputs(fit.sample.matrix, actual)
            weights = self.weights(actual) if self.weights else 1.0
            shares = np.where(np.isnan(x.sum(axis=1) + offset + weights), 0, weights)
            shares = shares / shares.sum(axis=1, keepdims=True)
            x[np.isnan(x)] = 0
            coefficients = np.nan_to_num(fit.estimates[draws.start : draws.stop])
            if scale == "link":
                gradient = np.broadcast_to(apply(x, shares), coefficients.shape)
                values.append(np.vecdot(coefficients, gradient))
            else:
                family = predicting_family(fit)
                means = np.nan_to_num(family.mean(combine(coefficients, x) + offset))
                gradient = apply(x, shares * family.variance(means) / family.k)
                values.append(np.vecdot(shares, means))
            gradients.append(gradient)
        mean = Quantity(np.concatenate(values), np.concatenate(gradients))
        if scale != "log":
            return mean
        if (mean.values <= 0).any():
            raise ModelError("A ratio needs positive mean outcomes.")
        return Quantity(np.log(mean.values), mean.gradient / mean.values[:, None])


class Estimand(ABC):
    """What was asked of a fit, in terms from which R can work it out again."""

    title: str
    ratio: str | None = None
    """What exp(estimate) is called, where it has a meaning."""
    notices: tuple[Notice, ...] = ()
    headline: tuple[str, ...] = ()
    """The labels of the quantities that matter most, if some do."""

    @abstractmethod
    def evaluate(self) -> dict[str, Quantity]:
        """Each quantity, by its label."""


class MarginalEstimand(Estimand):
    """A new one gives a grid, a scale and its contrasts, and gets a method of `Fit`."""

    fit: Fit
    scale: MeanScale = "link"

    @abstractmethod
    def grid(self) -> Iterator[tuple[Any, Population]]:
        """Each population, with a key."""

    @abstractmethod
    def contrasts(self, means: Mapping[Any, Quantity]) -> dict[str, Quantity]:
        """From the populations' means, by key."""

    def evaluate(self) -> dict[str, Quantity]:
        return self.contrasts({key: one.mean(self.fit, self.scale) for key, one in self.grid()})


def predicting_family(fit: Fit) -> ExponentialFamily:
    family = fit.regression.family
    if not isinstance(family, ExponentialFamily):
        raise ModelError("Predictions and marginal effects need a GLM or Cox model from pb.fit.")
    if isinstance(fit.model, Mixed) and family is BINOMIAL:
        raise ModelError(
            "A logistic mixed model's coefficients are within a subject. For average risks, use "
            "GEE."
        )
    return family
