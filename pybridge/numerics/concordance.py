"""The chance that of two rows, the one that fared worse had the higher prediction."""

from __future__ import annotations

import numpy as np

from pybridge.numerics.linalg import Array


def ranks_of(eta: Array) -> Array:
    """Ranks from 0, under which predictions that differ by rounding alone are tied."""
    order = np.argsort(eta)
    ranked, ranks = eta[order], np.zeros(len(eta), np.intp)
    ranks[order[1:]] = (np.diff(ranked) > 1e-12 * np.abs(ranked[[0, -1]]).max()).cumsum()
    return ranks


def auc(eta: Array, y: Array, weights: Array) -> float:
    ranks = ranks_of(eta)
    cases, controls = (np.bincount(ranks, weights * part) for part in (y, 1 - y))
    pairs = cases.sum() * controls.sum()
    return cases @ (controls.cumsum() - controls / 2) / pairs if pairs else np.nan


def harrell(eta: Array, time: Array, event: Array) -> float:
    """Each event against all who outlived it, or were censored at its time, as in survival.

    Those form a prefix of the rows, and a wavelet matrix counts the lower ranks in every prefix.
    """
    order = np.lexsort((event, -time))
    ranks, time, event = ranks_of(eta)[order], time[order], event[order] > 0
    fresh = np.r_[True, (np.diff(time) != 0) | ~event[:-1]]
    high = np.maximum.accumulate(np.where(fresh, np.arange(len(time)), 0))[event]
    pairs, low, own, lower = high.sum(), np.zeros_like(high), ranks[event], 0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        ones, up = (ranks >> bit & 1) > 0, (own >> bit & 1) > 0
        zeros = np.r_[0, (~ones).cumsum()]
        lower += (zeros[high] - zeros[low])[up].sum()
        low, high = (np.where(up, zeros[-1] + end - zeros[end], zeros[end]) for end in (low, high))
        ranks = np.r_[ranks[~ones], ranks[ones]]
    return (lower + (high - low).sum() / 2) / pairs if pairs else np.nan
