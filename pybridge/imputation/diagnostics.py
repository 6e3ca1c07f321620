"""Whether the chains have mixed, and how many imputations are enough."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import fdtri

from pybridge.errors import Notice
from pybridge.numerics.linalg import Array
from pybridge.text import listed

R_HAT_LIMIT = 1.2  # Brooks and Gelman (1998)


def r_hat(trace: Array, slow: bool) -> float:
    """Split R-hat, the worse of a column's mean and SD traces (2, chains, sweeps).

    The first fifth is warm-up. Halving the rest exposes a drift that all chains share.

    `slow` chains learn from their own imputations, so each differs from the others for many sweeps
    even when all have converged. They start from direct draws, so only that drift counts.
    """
    half = _half(trace)
    if half < 2:
        return math.nan
    halves = trace[..., -2 * half :].reshape(len(trace), -1, 2, half)
    pieces = halves.swapaxes(1, 2).reshape(len(trace), 2, -1) if slow else halves
    pieces = pieces.reshape(len(trace), -1, pieces.shape[-1])
    size = pieces.shape[-1]
    within = pieces.var(axis=2, ddof=1).mean(axis=1)
    between = pieces.mean(axis=2).var(axis=1, ddof=1)
    moving = within > 1e-20 * np.square(trace).mean(axis=(1, 2))
    if not moving.any():
        return math.nan
    return math.sqrt((size - 1) / size + (between[moving] / within[moving]).max())


def unmixed(traces: dict[str, Array], slow: bool) -> list[str]:
    """The columns whose R-hat is above the limit, and above what chance gives short traces."""
    found = []
    for name, trace in traces.items():
        chains = trace.shape[1]
        level = 1 - 0.01 / len(traces)
        # At worst, a slow chain gives one independent value in each half.
        pieces, size = (2, max(2, chains)) if slow else (2 * chains, max(2, _half(trace)))
        chance = (size - 1 + fdtri(pieces - 1, pieces * (size - 1), level)) / size
        if r_hat(trace, slow) > max(R_HAT_LIMIT, math.sqrt(chance)):
            found.append(name)
    return found


def unmixed_notices(traces: dict[str, Array], slow: bool) -> list[Notice]:
    if not (names := unmixed(traces, slow)):
        return []
    fact = (
        f"After {traces[names[0]].shape[-1]} sweeps the chains have not mixed for {listed(names)} "
        f"(R-hat above {R_HAT_LIMIT})."
    )
    remedy = "Raise iterations, or leave out near-duplicates of these columns."
    return [Notice("not_mixed", fact, remedy, tuple(names))]


def imputations_needed(fmi: float) -> int:
    """The m at which a standard error would change by about 5% on a rerun (von Hippel, 2020)."""
    return max(2, math.ceil(1 + 0.5 * (fmi / 0.05) ** 2))


def _half(trace: Array) -> int:
    return 2 * trace.shape[-1] // 5
