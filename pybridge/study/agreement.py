"""Whether one model gives the same coefficients on the complete cases as on the imputations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pybridge.models.fit import Fit
from pybridge.models.performance import checkable
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import row_scores
from pybridge.numerics.tails import two_sided_p


class Agreement(NamedTuple):
    term: str
    """The coefficient that differs most, for its standard error."""
    complete: float
    imputed: float
    p_value: float
    """Allowing for the number of coefficients."""


def agreement(complete: Fit, imputed: Fit) -> Agreement | None:
    """Hausman's comparison; None if the fits have no coefficient in common.

    The two share most of their rows, so the variance of a difference is taken from each row's
    influence on it. Unlike a difference of variances, that cannot be negative.
    """
    comparable = set(complete.comparable(imputed.references)["term"])
    terms = [term for term in complete.slopes if term in comparable and term in imputed.slopes]
    if not terms:
        return None
    ours, theirs = ([fit.terms.index(term) for term in terms] for fit in (complete, imputed))
    first = complete.combined.estimate[ours]
    second = imputed.combined.estimate[theirs]
    influence = _influence(complete)[ours] - _influence(imputed)[theirs]
    variance = (influence**2).sum(axis=1) + imputed.combined.mc_error[theirs] ** 2
    rounding = 1e-6 * complete.combined.std_error[ours]
    z = np.abs(first - second) / np.maximum(np.sqrt(variance), rounding)
    worst = int(z.argmax())
    p_value = len(terms) * float(two_sided_p(z[worst], imputed.m - 1))
    return Agreement(terms[worst], first[worst], second[worst], min(1.0, p_value))


def _influence(fit: Fit) -> Array:
    """(terms, rows of the table): the covariance times each row's mean score over imputations."""
    sample = checkable(fit)
    scores = np.zeros((len(fit.terms), sample.table.rows))
    coefficients = np.nan_to_num(fit.combined.estimate)
    for draws in sample.batches():
        at = np.tile(coefficients, (len(draws), 1))
        scores[:, sample.used(draws)] += row_scores(sample.problem(draws), at).sum(axis=0)
    free = sample.regression.family.free_dispersion
    dispersion = fit.figures["dispersion"] if free else 1.0
    return np.nan_to_num(fit.covariance.to_numpy()) @ scores / (fit.m * dispersion)
