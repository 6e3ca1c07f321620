"""A fitted model's performance on its own rows, or on others."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.data.table import Source
from pybridge.errors import ModelError
from pybridge.limits import SMALLEST_GROUP
from pybridge.models.sample import Sample
from pybridge.numerics.concordance import ranks_of
from pybridge.numerics.families import ExponentialFamily
from pybridge.numerics.linalg import Array, combine
from pybridge.numerics.performance import performance, tenths
from pybridge.numerics.regression import Problem

if TYPE_CHECKING:
    from pybridge.models.fit import Fit


def checkable(fit: Fit) -> Sample:
    if fit.model or not isinstance(fit.regression.family, ExponentialFamily):
        raise ModelError("Fit checks and validation take a GLM or Cox model of independent rows.")
    return fit.sample


def carried_to(fit: Fit, source: Source, weights: Array | None = None) -> Sample:
    """Other rows, coded as the fit's own were. Estimated `weights` belong to their own rows."""
    own = checkable(fit)
    sample = Sample.of(source, own.regression, within=None if weights is None else weights > 0)
    return replace(sample, matrix=own.matrix, estimated_weights=weights)


def linear_predictor(fit: Fit, problem: Problem) -> Array:
    """Under the pooled coefficients, which are the model that gets published."""
    return combine(np.nan_to_num(fit.estimates.mean(axis=0))[None], problem.x)


def measure(fit: Fit, sample: Sample, batches: Iterable[range] | None = None) -> dict[str, Array]:
    """Each measure, for each data set."""
    problems = map(sample.problem, batches or sample.batches())
    parts = [performance(problem, linear_predictor(fit, problem)) for problem in problems]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def calibration_groups(problem: Problem, eta: Array) -> pd.DataFrame:
    """One data set by tenths of prediction: rows, and the mean predicted and observed outcome."""
    eta = eta if problem.offset is None else eta + problem.offset[0]
    group = tenths(ranks_of(eta))
    weights = problem.weights[0]
    total = np.bincount(group, weights)
    mean = problem.family.mean(eta)
    means = (np.bincount(group, weights * values) / total for values in (mean, problem.y[0]))
    return pd.DataFrame(
        dict(zip(("rows", "predicted", "observed"), (np.bincount(group), *means), strict=True))
    )


def calibration_curve(groups: list[pd.DataFrame]) -> pd.DataFrame:
    """The mean over the data sets that have the usual number of groups."""
    usual = np.bincount(list(map(len, groups))).argmax()
    curve = pd.concat(one for one in groups if len(one) == usual).groupby(level=0).mean()
    return curve[curve["rows"] >= SMALLEST_GROUP].reset_index(drop=True)
