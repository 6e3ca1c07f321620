"""Exponential families with their canonical links, as R's glm defines them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from pybridge.errors import require_known
from pybridge.numerics.linalg import Array


@dataclass(frozen=True)
class Family:
    name: str
    link: Callable[[Array], Array]
    evaluate: Callable[[Array, Array], tuple[Array, Array]]
    """From y and η: the mean, and the log-likelihood at dispersion 1 up to a constant."""
    saturated: Callable[[Array], Array]
    """That log-likelihood where the mean is y."""
    variance: Callable[[Array], Array]
    k: float = 1.0
    """dμ/dη = variance / k."""
    free_dispersion: bool = True
    discrete: bool = False
    ratio: str | None = None
    """What exp(coefficient) is called, where it has a meaning."""

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.evaluate(np.zeros(1), eta)[0]

    def __reduce__(self) -> tuple[Callable[[str], Family], tuple[str]]:
        return family_named, (self.name,)


def logistic(eta: Array) -> tuple[Array, Array]:
    """P = 1/(1 + exp(-η)) and log P. Below η = -80, where float32 overflows, log P is η."""
    bounded = np.maximum(eta, -80)
    inverse = np.exp(-bounded)
    inverse += 1
    log = eta - bounded
    log -= np.log(inverse, out=bounded)
    return np.reciprocal(inverse, out=inverse), log


def _binomial(y: Array, eta: Array) -> tuple[Array, Array]:
    mean, log_mean = logistic(eta)
    return mean, log_mean + (y - 1) * eta


def _poisson(y: Array, eta: Array) -> tuple[Array, Array]:
    mean = np.exp(eta)
    return mean, y * eta - mean


GAUSSIAN = Family(
    "gaussian",
    link=lambda mu: mu,
    evaluate=lambda y, eta: (eta, -0.5 * (y - eta) ** 2),
    saturated=np.zeros_like,
    variance=np.ones_like,
)
BINOMIAL = Family(
    "binomial",
    link=lambda mu: np.log(mu / (1 - mu)),
    evaluate=_binomial,
    saturated=lambda y: xlogy(y, y) + xlogy(1 - y, 1 - y) if (y * (1 - y)).any() else 0 * y,
    variance=lambda mu: mu * (1 - mu),
    free_dispersion=False,
    discrete=True,
    ratio="odds ratio",
)
POISSON = Family(
    "poisson",
    link=np.log,
    evaluate=_poisson,
    saturated=lambda y: xlogy(y, y) - y,
    variance=lambda mu: mu,
    free_dispersion=False,
    discrete=True,
    ratio="rate ratio",
)
QUASIPOISSON = replace(POISSON, name="quasipoisson", free_dispersion=True)
GAMMA = Family(
    "gamma",
    link=lambda mu: 1 / mu,
    evaluate=lambda y, eta: (1 / eta, np.log(eta) - y * eta),
    saturated=lambda y: -1 - np.log(y),
    variance=lambda mu: mu**2,
    k=-1.0,
)
INVERSE_GAUSSIAN = Family(
    "inverse_gaussian",
    link=lambda mu: 1 / mu**2,
    evaluate=lambda y, eta: (1 / np.sqrt(eta), np.sqrt(eta) - y * eta / 2),
    saturated=lambda y: 0.5 / y,
    variance=lambda mu: mu**3,
    k=-2.0,
)
# The partial likelihood is a Poisson one with the baseline hazard profiled out.
COX = replace(POISSON, name="cox", saturated=np.zeros_like, ratio="hazard ratio")

FAMILIES = {
    family.name: family
    for family in (GAUSSIAN, BINOMIAL, POISSON, QUASIPOISSON, GAMMA, INVERSE_GAUSSIAN, COX)
}


EXTENDED = ("negative_binomial", "ordinal", "multinomial")  # more than a GLM's coefficients


def family_name(family: object) -> str:
    """R's spellings, such as Gamma and inverse.gaussian, are ours too."""
    return str(family).lower().replace(".", "_")


def family_named(name: str) -> Family:
    key = family_name(name)
    require_known(key, FAMILIES, "family")
    return FAMILIES[key]
