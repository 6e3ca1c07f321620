"""The functions a formula may call, each with the meaning and the arguments it has in R.

An argument such as include.lowest is include_lowest here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from pybridge.data.columns import map_codes
from pybridge.data.declarations import spell
from pybridge.errors import DataError, LimitError, require_known
from pybridge.formula.bases import bs, ns, poly, present
from pybridge.formula.values import Factor, Logical, Value, constants, flag, numeric, sequence, word
from pybridge.limits import MAX_LEVELS
from pybridge.numerics.linalg import Array

Learnt = Callable[[Any], Value]


def _same(x: Any) -> Any:
    return x


def _as_factor(support: Array | None, x: Any) -> Factor:
    if support is None:
        return Factor(x.codes, x.levels, isinstance(x, Factor) and x.ordered)
    position = np.minimum(np.searchsorted(support, x), len(support) - 1)
    return Factor(np.where(support[position] == x, position, np.nan), tuple(map(spell, support)))


def _rearranged(
    first: Callable[[Any], Factor], order: tuple[str, ...], labels: tuple[str, ...], x: Any
) -> Factor:
    """The levels in this order, under these labels. Levels with one label are merged."""
    factor = first(x)
    levels = tuple(dict.fromkeys(labels))
    mapping = [levels.index(labels[order.index(level)]) for level in factor.levels]
    return Factor(map_codes(factor.codes, np.array(mapping)), levels, factor.ordered)


def _factor(x: Any, levels: Any = None, labels: Any = None) -> Learnt:
    support = None if isinstance(x, Factor | Logical) else np.unique(present(x))
    if support is not None and len(support) > MAX_LEVELS:
        raise LimitError(f"factor() would give {len(support):,} levels; the limit is {MAX_LEVELS}.")
    first = partial(_as_factor, support)
    if levels is None and labels is None:
        return first
    observed = first(x).levels
    order = observed if levels is None else tuple(map(word, constants(levels)))
    for level in observed:
        require_known(level, order, "listed level")
    return partial(_rearranged, first, order, _labels(labels, order))


def _labels(labels: Any, usual: tuple[str, ...]) -> tuple[str, ...]:
    if labels is None:
        return usual
    words = tuple(map(word, constants(labels)))
    if len(words) != len(usual):
        raise DataError(f"There are {len(usual)} levels, but {len(words)} labels for them.")
    return words


def _relevel(x: Factor, ref: Any) -> Learnt:
    """A number is a level's position; text is its name."""
    if not isinstance(x, Factor):
        raise DataError("relevel() needs a factor: write relevel(factor(x), ref = ...).")
    if not isinstance(ref, str):
        if ref not in range(1, len(x.levels) + 1):
            raise DataError(
                f"In relevel() a number is a level's position, here 1 to {len(x.levels)}. For the "
                f'level called {word(ref)}, write ref = "{word(ref)}".'
            )
        ref = x.levels[int(ref) - 1]
    require_known(ref, x.levels, "level")
    order = tuple(dict.fromkeys([ref, *x.levels]))
    return partial(_rearranged, _same, order, order)


def _intervals(edges: Array, right: bool, levels: tuple[str, ...], x: Any) -> Factor:
    codes = np.searchsorted(edges, numeric(x), side="left" if right else "right") - 1.0
    return Factor(np.where((codes < 0) | (codes >= len(levels)), np.nan, codes), levels)


def _cut(
    x: Array, breaks: Any, labels: Any = None, include_lowest: Any = False, right: Any = True
) -> Learnt:
    edges = np.sort(np.array(constants(breaks), float))
    right = flag(right)
    if len(edges) == 1:
        edges = _equal_widths(numeric(x), edges[0])
    if not np.diff(edges).all():
        raise DataError("The breaks of cut() must all differ.")
    ends = [f"{edge:g}".replace("inf", "Inf") for edge in edges]
    levels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if flag(include_lowest):
        end = 0 if right else -1
        edges[end] = np.nextafter(edges[end], -np.inf if right else np.inf)
        levels[end] = f"[{levels[end][1:-1]}]"
    named = _labels(labels, tuple(levels))
    return partial(_rearranged, partial(_intervals, edges, right, named), named, named)


def _equal_widths(x: Array, count: float) -> Array:
    """R widens the range by a thousandth at each end."""
    if not 2 <= count <= MAX_LEVELS:
        raise DataError("cut() needs its breaks, as in cut(age, c(0, 50, 65, Inf)).")
    low = np.nanmin(x)
    high = np.nanmax(x)
    edges = np.linspace(low, high, int(count) + 1)
    edges[0] -= (high - low) / 1000
    edges[-1] += (high - low) / 1000
    return edges


def _linear(centre: float, scale: float, x: Any) -> Array:
    return (numeric(x) - centre) / scale


def _scale(x: Array, center: Any = True, scale: Any = True) -> Learnt:
    """Each of `center` and `scale` is a number, or says whether to take it from the data."""
    seen = present(x)
    if not isinstance(center, float):
        center = seen.mean() if flag(center) else 0.0
    if not isinstance(scale, float):
        scale = np.sqrt(((seen - center) ** 2).sum() / (len(seen) - 1)) if flag(scale) else 1.0
    return partial(_linear, center, scale)


def _log(x: Any, base: Any = np.e) -> Array:
    return np.log(numeric(x)) / np.log(numeric(base))


def _of_one(function: Callable[[Array], Array]) -> Callable[[Any], Array]:
    return lambda x: function(numeric(x))


def _ifelse(test: Any, yes: Any, no: Any) -> Value:
    truth = numeric(test)
    chosen = np.where(np.isnan(truth), np.nan, np.where(truth, numeric(yes), numeric(no)))
    return Logical(chosen) if isinstance(yes, Logical) and isinstance(no, Logical) else chosen


def _as_numeric(x: Any) -> Array:
    return x.codes + 1 if isinstance(x, Factor) else numeric(x)


def _is_na(x: Any) -> Logical:
    return Logical(np.isnan(_as_numeric(x)).astype(float))


def _combine(*items: Any) -> tuple[Any, ...]:
    return tuple(one for item in items for one in constants(item))


def _summary(function: Callable[[Array], Any]) -> Callable[..., float]:
    return lambda x, *, na_rm=True: np.float64(function(numeric(x)))


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = True) -> Any:
    found = tuple(np.nanquantile(numeric(x), np.atleast_1d(np.array(probs, float))))
    return found if len(found) > 1 else found[0]


_ELEMENTARY = ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sign", "floor", "sin", "cos")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": _same,
    "c": _combine,
    "seq": sequence,
    "log": _log,
    **{name: _of_one(getattr(np, name)) for name in _ELEMENTARY},
    "ceiling": _of_one(np.ceil),
    "round": lambda x, digits=0: np.round(numeric(x), int(digits)),
    "pmin": lambda *columns: reduce(np.minimum, map(numeric, columns)),
    "pmax": lambda *columns: reduce(np.maximum, map(numeric, columns)),
    "ifelse": _ifelse,
    "is.na": _is_na,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
}

LEARNERS: dict[str, Callable[..., Learnt]] = {
    "factor": _factor,
    "as.factor": _factor,
    "C": _factor,
    "relevel": _relevel,
    "cut": _cut,
    "scale": _scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
}
"""Given the observed values, each returns the function to apply from then on."""

SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _summary(np.nanmean),
    "median": _summary(np.nanmedian),
    "sd": _summary(partial(np.nanstd, ddof=1)),
    "min": _summary(np.nanmin),
    "max": _summary(np.nanmax),
    "quantile": _quantile,
}
"""Each gives a constant, from the observed values."""
