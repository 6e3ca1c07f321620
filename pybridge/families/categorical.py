"""Regression of an outcome with several levels, ordered or not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import logit

from pybridge.errors import Notice
from pybridge.families.likelihood import LikelihoodFamily, Setup
from pybridge.formula.parameters import Parameter, Role
from pybridge.numerics.categorical import Multinomial, Ordinal
from pybridge.numerics.families import CATEGORIES
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Basis, Problem

_SEPARATION = (
    "A level of the outcome may never occur at some level of a predictor (separation); merge "
    "levels."
)


class OrdinalFamily(LikelihoodFamily):
    name = "ordinal"
    title = "Proportional-odds regression"
    ratio = "odds ratio"
    outcomes = CATEGORIES
    in_r = ("MASS", "polr")
    remedy = _SEPARATION

    def parameters(self, columns: Sequence[Parameter], levels: Sequence[str]) -> list[Parameter]:
        thresholds = [Parameter(f"{low}|{high}", Role.THRESHOLD) for low, high in pairwise(levels)]
        return [*columns[1:], *thresholds]

    def setup(self, problem: Problem, basis: Basis, estimable: Array) -> Setup:
        codes, totals = _levels(problem)
        cuts = len(totals) - 1
        slopes = len(basis.kept) - 1
        # θ has the thresholds first, and they refer to centred terms.
        to_beta = basis.to_coefficients[:, 1:]
        to_slopes = np.hstack([np.zeros((slopes, cuts)), to_beta[1:]])
        to_thresholds = np.hstack([np.eye(cuts), np.tile(-to_beta[0], (cuts, 1))])
        return Setup(
            Ordinal(basis.z[:, 1:], codes, len(totals), problem.weights),
            np.append(logit(totals.cumsum()[:-1] / totals.sum()), np.zeros(slopes)),
            np.vstack([to_slopes, to_thresholds]),
            np.append(estimable[1:], np.ones(cuts, bool)),
        )


class MultinomialFamily(LikelihoodFamily):
    name = "multinomial"
    title = "Multinomial logistic regression"
    ratio = "relative risk ratio"
    outcomes = CATEGORIES
    in_r = ("nnet", "multinom")
    remedy = _SEPARATION

    def parameters(self, columns: Sequence[Parameter], levels: Sequence[str]) -> list[Parameter]:
        return [
            replace(column, name=f"{level}: {column.name}", equation=level)
            for level in levels[1:]
            for column in columns
        ]

    def setup(self, problem: Problem, basis: Basis, estimable: Array) -> Setup:
        codes, totals = _levels(problem)
        equations = len(totals) - 1
        return Setup(
            Multinomial(basis.z, codes, len(totals), problem.weights),
            np.kron(np.log(totals[1:] / totals[0]), basis.z[0].mean(axis=1)),
            np.kron(np.eye(equations), basis.to_coefficients),
            np.tile(estimable, equations),
        )

    def notices(self, outcome: str, levels: Sequence[str]) -> list[Notice]:
        fact = f"Each level of '{outcome}' is compared with '{levels[0]}'."
        return [Notice("reference_outcome", fact)]


ORDINAL = OrdinalFamily()
MULTINOMIAL = MultinomialFamily()


def _levels(problem: Problem) -> tuple[Array, Array]:
    """The outcome's codes (1, n), and the total weight of each level."""
    codes = np.unique(problem.y[0], return_inverse=True)[1]
    return codes[None], np.bincount(codes, problem.weights[0])
