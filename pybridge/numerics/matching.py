"""Finding each recipient's nearest donors. Compiled, since in NumPy this is half of a sweep.

Numba takes a third of a second to load, so import this module only when matching begins.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numba import njit

from pybridge.numerics.linalg import Array

_DIGIT = 12  # bits: two digits hold all that single precision knows
_BINS = 1 << _DIGIT
_TOP = _BINS**2 - 4
_TIE = 3  # what rounding can put between equal predictions


@njit(inline="always")
def _tamed(value: float, centre: float, reach: float) -> float:
    """Beyond `reach` the scale is logarithmic, so that an outlier cannot tie all the others."""
    gap = value - centre
    if abs(gap) <= reach:
        return value
    return centre + np.sign(gap) * reach * (1 + np.log(abs(gap) / reach))


@njit(nogil=True, error_model="numpy")
def nearest(predicted: Array, donors: Array, wanted: Array, k: int) -> tuple[Array, Array, Array]:
    """From all predictions (chains, rows), the donors' rows, and the recipients' predictions.

    Returns, flattened over chains: the donors in order of prediction; whether each is tied with
    the one before; and for each recipient, where in that order its k nearest begin.
    """
    chains, n = len(predicted), len(donors)
    order, tied = np.empty(chains * n, np.int32), np.zeros(chains * n, np.bool_)
    first = np.empty(wanted.shape, np.intp)
    keys, spare, ranked = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.int32)
    for chain in range(chains):
        values, own = predicted[chain], order[chain * n : (chain + 1) * n]
        low = high = values[donors[0]]
        for row in donors:
            low, high = min(low, values[row]), max(high, values[row])
        sample = np.sort(values[donors[:: 1 + n // 16]])
        trim = len(sample) // 8
        centre, bulk = sample[len(sample) // 2], sample[-1 - trim] - sample[trim]
        reach = max(100.0 * bulk, 1e-4 * (high - low), 1e-30)
        low, high = _tamed(low, centre, reach), _tamed(high, centre, reach)
        scale = _TOP / max(max(high, 0) - min(low, 0), 1e-6)
        # A radix sort of the predictions as integers. Afterwards `coarse` has each bin's start.
        fine, coarse = np.zeros(_BINS + 1, np.uint32), np.zeros(_BINS + 2, np.uint32)
        for i in range(n):
            keys[i] = key = int((_tamed(values[donors[i]], centre, reach) - low) * scale) & (
                _BINS**2 - 1
            )
            fine[(key & (_BINS - 1)) + 1] += 1
            coarse[(key >> _DIGIT) + 2] += 1
        for digit in range(_BINS):
            fine[digit + 1] += fine[digit]
            coarse[digit + 2] += coarse[digit + 1]
        for i in range(n):
            digit = keys[i] & (_BINS - 1)
            spare[fine[digit]] = i
            fine[digit] += 1
        for donor in spare:
            digit = (keys[donor] >> _DIGIT) + 1
            ranked[coarse[digit]], own[coarse[digit]] = keys[donor], donor
            coarse[digit] += 1
        for i in range(1, n):
            tied[chain * n + i] = ranked[i] - ranked[i - 1] <= _TIE
        for i in range(wanted.shape[1]):
            key = int(
                min(max((_tamed(wanted[chain, i], centre, reach) - low) * scale, 0), _TOP)
            ) & (_BINS**2 - 1)
            # The k nearest begin after j once the key has passed the midpoint of j and j + k.
            start, stop = max(0, coarse[key >> _DIGIT] - k), min(n - k, coarse[(key >> _DIGIT) + 1])
            while start < stop:
                j = (start + stop) >> 1
                passed = ranked[j] + ranked[j + k] < 2 * key
                start, stop = j + 1 if passed else start, stop if passed else j
            first[chain, i] = chain * n + start
    return order, tied, first


@njit(nogil=True, error_model="numpy")
def among_ties(chosen: Array, tied: Array, weights: Array, uniform: Array) -> Array:
    """For each donor chosen, one of those tied with it, in proportion to their weights."""
    edges, run = np.empty(len(tied) + 1, np.int32), np.empty(len(tied), np.int32)
    total, runs = np.zeros(len(tied) + 1), 0
    for i in range(len(tied)):
        edges[runs] = i
        runs += not tied[i]
        run[i], total[i + 1] = runs - 1, total[i] + weights[i]
    edges[runs] = len(tied)
    found = np.empty_like(chosen)
    for i in range(len(chosen)):
        start, stop = edges[run[chosen[i]]], edges[run[chosen[i]] + 1]
        point = total[start] + uniform[i] * (total[stop] - total[start])
        while stop - start > 1:
            middle = (start + stop) >> 1
            start, stop = (middle, stop) if total[middle] <= point else (start, middle)
        found[i] = start
    return found


with suppress(RuntimeError):  # With nowhere to write, each process compiles them afresh.
    nearest.enable_caching()
    among_ties.enable_caching()
