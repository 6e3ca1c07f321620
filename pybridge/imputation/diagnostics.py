"""Whether the chains have mixed, and how many imputations are enough."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import fdtri

from pybridge.errors import Notice, listed
from pybridge.numerics.linalg import Array

R_HAT_LIMIT = 1.2  # Brooks and Gelman (1998)


def r_hat(trace: Array) -> float:
    """Split R-hat, the worse of a column's mean and SD traces (2, chains, sweeps).

    The first fifth is warm-up. Halving the rest exposes a drift that all chains share.
    """
    half = _half(trace)
    if half < 2:
        return math.nan
    halves = trace[..., -2 * half :].reshape(len(trace), -1, half)
    within, between = (
        halves.var(axis=2, ddof=1).mean(axis=1),
        halves.mean(axis=2).var(axis=1, ddof=1),
    )
    moving = within > 1e-20 * np.square(trace).mean(axis=(1, 2))
    return (
        math.sqrt((half - 1) / half + (between[moving] / within[moving]).max())
        if moving.any()
        else math.nan
    )


def unmixed(traces: dict[str, Array]) -> list[str]:
    """The columns whose R-hat is above the limit, and above what chance gives short traces."""
    found = []
    for name, trace in traces.items():
        pieces, half = 2 * trace.shape[1], max(2, _half(trace))
        chance = (half - 1 + fdtri(pieces - 1, pieces * (half - 1), 1 - 0.01 / len(traces))) / half
        if r_hat(trace) > max(R_HAT_LIMIT, math.sqrt(chance)):
            found.append(name)
    return found


def unmixed_notices(traces: dict[str, Array]) -> list[Notice]:
    if not (slow := unmixed(traces)):
        return []
    fact = (
        f"After {traces[slow[0]].shape[-1]} sweeps the chains have not mixed for {listed(slow)} "
        f"(R-hat above {R_HAT_LIMIT})."
    )
    remedy = "Raise iterations, or leave out near-duplicates of these columns."
    return [Notice(fact, remedy, tuple(slow))]


def imputations_needed(fmi: float) -> int:
    """The m at which a standard error would change by about 5% on a rerun (von Hippel, 2020)."""
    return max(2, math.ceil(1 + 0.5 * (fmi / 0.05) ** 2))


def _half(trace: Array) -> int:
    return 2 * trace.shape[-1] // 5
