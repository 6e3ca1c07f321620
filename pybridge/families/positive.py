"""The exponential families of positive measurements."""

from __future__ import annotations

import numpy as np

from pybridge.numerics.families import POSITIVE, ExponentialFamily
from pybridge.numerics.linalg import Array


class Gamma(ExponentialFamily):
    name = "gamma"
    name_in_r = "Gamma"
    title = "Gamma regression (inverse link)"
    outcomes = POSITIVE
    free_dispersion = True
    k = -1.0

    def link(self, mean: Array) -> Array:
        return 1 / mean

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return 1 / eta, np.log(eta) - y * eta

    def variance(self, mean: Array) -> Array:
        return mean**2

    def saturated(self, y: Array) -> Array:
        return -1 - np.log(y)


class InverseGaussian(ExponentialFamily):
    name = "inverse_gaussian"
    name_in_r = "inverse.gaussian"
    title = "Inverse Gaussian regression (1/mu^2 link)"
    outcomes = POSITIVE
    free_dispersion = True
    k = -2.0

    def link(self, mean: Array) -> Array:
        return 1 / mean**2

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return 1 / np.sqrt(eta), np.sqrt(eta) - y * eta / 2

    def variance(self, mean: Array) -> Array:
        return mean**3

    def saturated(self, y: Array) -> Array:
        return 0.5 / y


GAMMA = Gamma()
INVERSE_GAUSSIAN = InverseGaussian()
