"""Bayesian linear regression (Rubin, 1987).

Under the name `tobit` it learns from its own imputations too, which is data augmentation for
censored values.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from pybridge.imputation.engine.support import reach_of
from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import CONTINUOUS, Method
from pybridge.imputation.methods.posterior import draw_linear
from pybridge.numerics.linalg import Array, combine


def norm(visit: Visit) -> Array:
    """The prediction under drawn coefficients plus normal noise, truncated to the bounds."""
    draw = draw_linear(visit, visit.response())
    step = visit.step
    mean = combine(draw.drawn, visit.at_wanted)[:, None]
    sigma = draw.sigma[..., None]
    shape = len(mean), visit.draws, mean.shape[-1]
    if not step.bounds.given:
        noise = visit.random.normal(np.prod(shape[1:])).reshape(shape)
        return visit.choose(visit.from_scale(mean + sigma * noise))
    bounds = visit.bounds
    if step.scale:  # In a row that has no limit, an exponential could run off.
        most = reach_of(step.column.values[~step.column.missing])[1]
        top = np.where(bounds[0] < most / 2, np.minimum(bounds[1], most), bounds[1])
        bounds = np.maximum(bounds[0], 0), top
    low, high = ((visit.to_scale(np.atleast_1d(end)) - mean) / sigma for end in bounds)
    uniform = visit.random.uniform(np.prod(shape[1:])).reshape(shape)
    noise = _truncated_normal(low, high, uniform)
    return visit.choose(visit.from_scale(mean + sigma * noise).clip(*bounds))


def _truncated_normal(low: Array, high: Array, uniform: Array) -> Array:
    # Invert the distribution function in the lower tail and in logs, where it keeps its precision.
    sign = np.where(low > 0, -1.0, 1.0)
    ends = log_ndtr(sign * low), log_ndtr(sign * high)
    uniform = np.maximum(uniform, 1e-300)
    return sign * ndtri_exp(np.logaddexp(ends[0] + np.log1p(-uniform), ends[1] + np.log(uniform)))


NORM = Method(
    "norm",
    norm,
    "Bayesian linear regression",
    CONTINUOUS,
    compatible=True,
    in_r="norm",
    in_mice=True,
)


TOBIT = Method(
    "tobit", norm, "censored normal regression", CONTINUOUS, compatible=True, censored=True
)
MVN = Method("mvn", None, "a multivariate normal model", CONTINUOUS, in_r="norm", in_mice=True)
