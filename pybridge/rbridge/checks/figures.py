"""A fit's figures as R must give them, each with the tolerance that the fits' precision implies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pybridge.models.estimates import Estimates
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import pool_moments
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.jobs import Expected, Reply, expect, precision
from pybridge.rbridge.tolerances import FALSE_ALARM


def inference(fit: Estimates, kind: str, *, all_terms: bool = False) -> list[Expected]:
    """Estimates, errors, df and fmi. R leaves out what is not estimable, unless `all_terms`."""
    known = fit.estimable
    sent = np.ones(len(known), bool) if all_terms else known
    both = fit.combined
    terms = np.array(fit.terms)[sent]
    where = known[sent]

    def labels(what: str) -> list[str]:
        return [f"{what} of {term}" for term in terms]

    def moved(reply: Reply, figure: Callable[..., Array]) -> Array:
        return np.abs(figure(_perturbed(fit, precision(kind, reply))) - figure(both))[sent]

    # Where the imputations do not differ we give the complete-data df, and mice does not.
    varies = where & (both.riv[sent] > 0) if fit.pooled else where
    with np.errstate(divide="ignore"):
        slack = partial(moved, figure=lambda pooled: 1 / pooled.df)
    found = [
        expect("count", ["number of estimates"], sent.sum(), "exact"),
        expect(
            "estimate", labels("estimate"), both.estimate[sent], kind, both.std_error[sent], where
        ),
        expect("std_error", labels("SE"), both.std_error[sent], kind, where=where),
        degrees_of_freedom(labels("df"), both.df[sent], slack, varies & np.isfinite(both.df[sent])),
    ]
    if fit.pooled:
        fmi = partial(moved, figure=lambda pooled: pooled.fmi)
        found.append(Expected("fmi", labels("fmi"), both.fmi[sent], fmi, varies))
    return found


def _perturbed(fit: Estimates, error: float) -> tuple[Array, ...]:
    """The pooled figures, had every fit erred by that much in the direction that lowers the df."""
    within = np.diagonal(fit.covariances, axis1=1, axis2=2).mean(axis=0)
    spread = fit.combined.mc_error * np.sqrt(fit.m) + error * np.sqrt(within) * fit.pooled
    df = fit.complete_df * (1 - error)
    return pool_moments(fit.combined.estimate, within * (1 - 2 * error), spread**2, fit.m, df)


def degrees_of_freedom(
    labels: Sequence[str],
    native: Array,
    slack: Callable[[Reply], Array],
    where: Array | bool = True,
) -> Expected:
    """They act through 1/df, which may be off by `slack`. So 1e9 agrees with 1e61."""

    def tolerance(reply: Reply) -> Array:
        theirs = np.array(reply["df"], float)
        if theirs.shape != native.shape:
            return np.zeros_like(native)
        with np.errstate(all="ignore"):
            close = np.abs(1 / native - 1 / theirs) <= slack(reply)
            return slack(reply) * np.where(close, native * theirs, np.minimum(native, theirs) ** 2)

    return Expected("df", labels, native, tolerance, where)


def monte_carlo(labels: Sequence[str], ours: Array, m: int, comparisons: int = 0) -> Expected:
    """Our draws (ours, figures) against the mean of R's m.

    The limit is the two-sample t's, with Bonferroni's allowance for the number of comparisons.
    """

    def tolerance(reply: Reply) -> Array:
        df = len(ours) + m - 2
        theirs = np.array(reply["variance"], float)
        if theirs.shape != ours.shape[1:]:
            return np.zeros_like(ours[0])
        variance = (len(ours) * ours.var(axis=0) + (m - 1) * theirs) / df
        critical = critical_t(df, FALSE_ALARM / max(comparisons, len(labels)))
        margin = critical * np.sqrt(variance * (1 / len(ours) + 1 / m))
        return margin + 1e-6 * np.abs(ours).max(axis=0)

    return Expected("mean", labels, ours.mean(axis=0), tolerance)
