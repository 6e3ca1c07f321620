"""What a family is, and the exponential families with their canonical links, as in R's glm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from pybridge.numerics.linalg import Array


class Outcomes(NamedTuple):
    """The values that a family can model."""

    words: str
    low: float = -np.inf
    high: float = np.inf
    whole: bool = False

    def hold(self, y: Array) -> bool:
        """Missing values aside."""
        if (y < self.low).any() or (y > self.high).any():
            return False
        return not (self.whole and (y % 1 > 0).any())


NUMBERS = Outcomes("numbers")
POSITIVE = Outcomes("positive values", low=float(np.nextafter(0, 1)))
PROPORTIONS = Outcomes("two values, or proportions", low=0, high=1)
RATES = Outcomes("counts", low=0)
COUNTS = Outcomes("counts", low=0, whole=True)
CATEGORIES = Outcomes("levels")

_INSTANCES: dict[type, Any] = {}


class Family:
    """Each subclass has one instance, even after pickling, so families compare with `is`."""

    name: str
    title: str
    ratio: str | None = None
    """What exp(coefficient) is called, where it has a meaning."""
    outcomes = NUMBERS
    free_dispersion = False
    takes_firth = False
    in_r: tuple[str, str]
    """The package and the function that check it."""

    def __new__(cls) -> Self:
        return _INSTANCES.setdefault(cls, super().__new__(cls))

    def __str__(self) -> str:
        return self.name

    @property
    def of_counts(self) -> bool:
        return self.outcomes in (RATES, COUNTS)


class ExponentialFamily(Family, ABC):
    k = 1.0
    """dμ/dη = variance / k."""
    discrete = False
    in_r = ("stats", "glm")

    @property
    def name_in_r(self) -> str:
        return self.name

    @abstractmethod
    def link(self, mean: Array) -> Array: ...

    @abstractmethod
    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The mean, and the log-likelihood at dispersion 1 up to a constant."""

    @abstractmethod
    def variance(self, mean: Array) -> Array: ...

    def saturated(self, y: Array) -> Array:
        """That log-likelihood where the mean is y."""
        return np.zeros_like(y)

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.evaluate(np.zeros(1), eta)[0]


class Gaussian(ExponentialFamily):
    name = "gaussian"
    title = "Linear regression"
    free_dispersion = True

    def link(self, mean: Array) -> Array:
        return mean

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return eta, -0.5 * (y - eta) ** 2

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


class Binomial(ExponentialFamily):
    name = "binomial"
    title = "Logistic regression"
    ratio = "odds ratio"
    outcomes = PROPORTIONS
    discrete = takes_firth = True

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean, log_mean = logistic(eta)
        return mean, log_mean + (y - 1) * eta

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def saturated(self, y: Array) -> Array:
        has_proportions = (y * (1 - y)).any()
        return xlogy(y, y) + xlogy(1 - y, 1 - y) if has_proportions else np.zeros_like(y)


class Poisson(ExponentialFamily):
    name = "poisson"
    title = "Poisson regression"
    ratio = "rate ratio"
    outcomes = RATES
    discrete = takes_firth = True

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.exp(eta)
        return mean, y * eta - mean

    def variance(self, mean: Array) -> Array:
        return mean

    def saturated(self, y: Array) -> Array:
        return xlogy(y, y) - y


class QuasiPoisson(Poisson):
    name = "quasipoisson"
    title = "Quasi-Poisson regression"
    free_dispersion = True
    takes_firth = False


class ProportionalHazards(Poisson):
    """The partial likelihood is a Poisson one with the baseline hazard profiled out."""

    name = "cox"
    title = "Cox regression"
    ratio = "hazard ratio"
    outcomes = NUMBERS
    in_r = ("survival", "coxph")

    def saturated(self, y: Array) -> Array:
        return np.zeros_like(y)


GAUSSIAN = Gaussian()
BINOMIAL = Binomial()
POISSON = Poisson()
QUASIPOISSON = QuasiPoisson()
COX = ProportionalHazards()


def logistic(eta: Array) -> tuple[Array, Array]:
    """P = 1/(1 + exp(-η)) and log P. Below η = -80, where float32 overflows, log P is η."""
    bounded = np.maximum(eta, -80)
    inverse = np.exp(-bounded)
    inverse += 1
    log = eta - bounded
    log -= np.log(inverse, out=bounded)
    return np.reciprocal(inverse, out=inverse), log
