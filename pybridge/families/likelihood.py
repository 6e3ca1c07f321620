"""Families with more than a GLM's coefficients, such as a dispersion or thresholds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pybridge.errors import ModelError, Notice
from pybridge.formula.parameters import Parameter
from pybridge.numerics.families import Family
from pybridge.numerics.linalg import Array
from pybridge.numerics.newton import ALL, Point, maximise
from pybridge.numerics.regression import Basis, Problem, orthonormal
from pybridge.numerics.sandwich import Sandwich

_RUNAWAY = 1e3  # On orthonormal terms, such a variance means that there is no finite maximum.


class RowLikelihood(Protocol):
    def __call__(self, theta: Array) -> Point: ...

    def scores(self, theta: Array) -> Array:
        """(1, parameters, rows)."""


class Setup(NamedTuple):
    likelihood: RowLikelihood
    start: Array
    to_estimates: Array  # estimates[kept] = to_estimates @ θ
    kept: Array


class LikelihoodFamily(Family, ABC):
    """It is maximised over orthonormal terms, so no result depends on units.

    In R it is fitted by the function `fit_<name>` of r_scripts/families.R.
    """

    remedy: str
    """For a fit that does not converge."""
    takes_offset = False

    @abstractmethod
    def parameters(self, columns: Sequence[Parameter], levels: Sequence[str]) -> list[Parameter]:
        """From those of the model matrix, and the outcome's levels if it has any."""

    @abstractmethod
    def setup(self, problem: Problem, basis: Basis, estimable: Array) -> Setup:
        """`estimable` marks the columns of the model matrix that are not aliased."""

    def notices(self, outcome: str, levels: Sequence[str]) -> list[Notice]:
        return []

    def is_interior(self, theta: Array, variances: Array) -> bool:
        return bool(0 < variances.min() <= variances.max() < _RUNAWAY)

    def estimate(self, problem: Problem, sandwich: Sandwich | None) -> tuple[Array, Array]:
        """One data set's estimates and covariance, with NaN for aliased terms.

        The covariance inverts the observed information of all the parameters.
        """
        basis = orthonormal(problem.x)
        estimable = np.isin(np.arange(problem.x.shape[1]), basis.kept)
        likelihood, start, back, kept = self.setup(problem, basis, estimable)
        try:
            optimum = maximise(likelihood, start[None], tolerance=1e-10)
            theta = optimum.estimate
            with np.errstate(all="ignore"):
                covariance = np.linalg.inv(likelihood(theta).information(ALL)[0])
                sound = optimum.converged[0] and self.is_interior(theta[0], np.diag(covariance))
        except np.linalg.LinAlgError:
            sound = False
        if not sound:
            raise ModelError(f"The {self} model did not converge. {self.remedy}")
        if sandwich:
            covariance = sandwich.covariance(covariance, likelihood.scores(theta))[0]
        jacobian = np.full((len(kept), len(covariance)), np.nan)
        jacobian[kept] = back
        return jacobian @ theta[0], jacobian @ covariance @ jacobian.T
