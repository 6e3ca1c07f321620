"""Skip patterns: a column never observed at some levels of another, or beyond a cut in it."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.declarations import spell
from pybridge.errors import Notice
from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array
from pybridge.numerics.overlap import log_overlap
from pybridge.text import counted, listed

_CHANCE = 1e-3  # of any false alarm in a data set whose values are missing completely at random


class _Region(NamedTuple):
    rows: int
    gate: str
    where: str
    """In words, where the column is never observed."""
    condition: str
    """The expression that holds everywhere else."""


def skip_patterns(targets: Sequence[Column], gates: Sequence[Column]) -> list[Notice]:
    """For each target, the largest group of one gate's rows in which it is never observed.

    A notice's columns are the target and the gate.
    """
    targets = [column for column in targets if 0 < len(column.missing_rows) < len(column.values)]
    if not targets:
        return []
    missing = np.stack([column.missing for column in targets])
    limit = np.log(_CHANCE / (len(targets) * len(gates)))
    found = defaultdict(list)
    for gate in gates:
        regions = _beyond_cuts(gate, missing, limit) if gate.kind == "continuous" else {}
        for j, region in regions.items():
            found[j].append(region)
        if gate.kind != "continuous" or gate.could_be_codes:
            for j, region in _at_levels(gate, missing, limit):
                found[j].append(region)
    return [_notice(targets[j].name, max(found[j])) for j in sorted(found)]


def _at_levels(gate: Column, missing: Array, limit: float) -> Iterator[tuple[int, _Region]]:
    """Rare levels are passed over: they show nothing, and their names are not to be shown."""
    observed = np.flatnonzero(~gate.missing)
    codes = np.searchsorted(gate.support, gate.values[observed]).astype(np.int16)
    sizes = np.bincount(codes, minlength=len(gate.support))
    common = (sizes >= SMALLEST_GROUP) & ~np.isin(gate.support, gate.rare)
    # A few rows of each level rule out most targets.
    starts = (np.cumsum(sizes) - sizes)[common]
    sample = observed[np.argsort(codes, kind="stable")[starts[:, None] + np.arange(SMALLEST_GROUP)]]
    for j in np.flatnonzero(np.any(missing[:, sample].all(axis=2), axis=1)):
        seen = np.bincount(codes[~missing[j, observed]], minlength=len(sizes))
        skipped = common & (seen == 0)
        rows = int(sizes[skipped].sum())
        choices = skipped.sum() * np.log(len(sizes))  # at least the log of the ways to choose them
        if log_overlap(0, rows, seen.sum(), len(observed)) + choices < limit:
            words = [gate.word(value) for value in gate.support[skipped]]
            constants = [_quoted(word) if gate.levels else word for word in words]
            condition = " & ".join(f"{_named(gate.name)} != {one}" for one in constants)
            yield int(j), _Region(rows, gate.name, listed(words), condition)


def _beyond_cuts(gate: Column, missing: Array, limit: float) -> dict[int, _Region]:
    observed = np.flatnonzero(~gate.missing)
    if len(observed) <= SMALLEST_GROUP:
        return {}
    found: dict[int, _Region] = {}
    for sign, side, relation in ((1, "below", ">="), (-1, "above", "<=")):
        values = sign * gate.values[observed]
        # The most extreme rows rule out most targets.
        extreme = observed[np.argpartition(values, SMALLEST_GROUP)[:SMALLEST_GROUP]]
        suspects = np.flatnonzero(missing[:, extreme].all(axis=1))
        if not suspects.size:
            continue
        order = np.argsort(values)
        ranked = values[order]
        rows = observed[order]
        for j in suspects.tolist():
            if not (count := _sharp_run(ranked, rows, missing[j], limit)):
                continue
            cut = spell(sign * _roundest(ranked[count - 1], ranked[count]))
            where = f"{side} {cut}"
            condition = f"{_named(gate.name)} {relation} {cut}"
            if below := found.get(j):
                count += below.rows
                where = f"{below.where} or {where}"
                condition = f"{below.condition} & {condition}"
            found[j] = _Region(count, gate.name, where, condition)
    return found


def _sharp_run(ranked: Array, rows: Array, missing: Array, limit: float) -> int:
    """How many of the lowest rows are all missing, or 0 if the run has no sharp end.

    It is compared with as many rows just past it. Against all others, any steep trend would pass.
    """
    seen = ~missing[rows]
    count = int(np.searchsorted(ranked, ranked[seen.argmax()]))
    if not count:
        return 0
    end = int(np.searchsorted(ranked, ranked[min(2 * count, len(ranked)) - 1], side="right"))
    return count if log_overlap(0, count, seen[:end].sum(), end) < limit else 0


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and not above `high`."""
    for digits in range(-int(np.log10(max(abs(low), abs(high)))) - 1, 16):
        cut = round(float(np.floor(high * 10.0**digits)) / 10.0**digits, digits)
        if low < cut <= high:
            return cut
    return float(high)


def _named(name: str) -> str:
    if re.fullmatch(r"[^\W\d][\w.]*", name):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def _quoted(level: str) -> str:
    return f"'{level}'" if '"' in level else f'"{level}"'


def _notice(name: str, region: _Region) -> Notice:
    fact = (
        f"'{name}' is never observed where '{region.gate}' is {region.where} "
        f"({counted(region.rows, 'row')}): the data say nothing of its values there, and neither "
        "imputing nor weighting can repair that."
    )
    remedy = (
        f"If it does not apply there, run impute with applies={ {name: region.condition}!r} "
        f"(--applies {shlex.quote(f'{name}={region.condition}')}); those cells then stay empty, "
        "or take the value given in otherwise (--otherwise)."
    )
    return Notice("skip_pattern", fact, remedy, (name, region.gate))
