"""Negative binomial regression, with log α as its last parameter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from pybridge.families.likelihood import LikelihoodFamily, Setup
from pybridge.formula.parameters import Parameter, Role
from pybridge.numerics.families import COUNTS
from pybridge.numerics.linalg import Array
from pybridge.numerics.negative_binomial import NegativeBinomial
from pybridge.numerics.regression import Basis, Problem

_POISSON = 1e-6  # an α that is on its boundary


class NegativeBinomialFamily(LikelihoodFamily):
    name = "negative_binomial"
    title = "Negative binomial regression"
    ratio = "rate ratio"
    outcomes = COUNTS
    takes_offset = True
    in_r = ("MASS", "glm.nb")
    remedy = (
        "If the counts are not overdispersed, use poisson; also look for a level with no events."
    )

    def parameters(self, columns: Sequence[Parameter], levels: Sequence[str]) -> list[Parameter]:
        return [*columns, Parameter("log(alpha)", Role.DISPERSION)]

    def setup(self, problem: Problem, basis: Basis, estimable: Array) -> Setup:
        z = basis.z[0]
        y = problem.y[0]
        weights = problem.weights[0]
        offset = np.zeros(len(y)) if problem.offset is None else problem.offset[0]
        log_rate = logsumexp(np.zeros(len(y)), b=weights * y) - logsumexp(offset, b=weights)
        return Setup(
            NegativeBinomial(z, y, weights, offset),
            np.append(z.mean(axis=1) * np.nan_to_num(log_rate, neginf=0), 0.0),
            block_diag(basis.to_coefficients, 1),
            np.append(estimable, True),
        )

    def is_interior(self, theta: Array, variances: Array) -> bool:
        alpha = np.exp(theta[-1])
        # The variance of log α is rightly huge when α is small, so that of α is judged.
        variances = np.append(variances[:-1], variances[-1] * alpha**2)
        return alpha > _POISSON and super().is_interior(theta, variances)


NEGATIVE_BINOMIAL = NegativeBinomialFamily()
