"""Columns that only say in which band a measurement lies, as `hypertensive` does of `sbp`.

Where the two are missing together, each would be imputed from the other and stay in the band that
it began in. So one is imputed without the other, which then follows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.data.columns import Column
from pybridge.errors import Notice
from pybridge.formula.expression import Lookup
from pybridge.numerics.linalg import Array
from pybridge.relations.derivation import Derivation

_MOST_BANDS = 10
_EVIDENCE = 10  # rows in each of two bands; fewer may be kept apart by chance


@dataclass(frozen=True, eq=False)
class _Bands:
    measurement: str
    cuts: Array
    labels: Array
    """The value of each band, from the lowest."""

    def __call__(self, lookup: Lookup) -> Array:
        values = lookup(self.measurement)
        return np.where(np.isnan(values), np.nan, self.labels[np.searchsorted(self.cuts, values)])


def find_bands(groupings: Sequence[Column], measurements: Sequence[Column]) -> list[Derivation]:
    """The `groupings` whose values never overlap in a measurement that is missing with them."""
    incomplete = [c for c in measurements if c.kind == "continuous" and c.missing_rows.size]
    found = []
    for grouping in groupings:
        if not grouping.missing_rows.size or len(grouping.support) > _MOST_BANDS:
            continue
        for measurement in incomplete:
            finer = len(measurement.support) > len(grouping.support)
            together = finer and grouping.is_missing_with(measurement)
            if together and (bands := _bands(grouping, measurement)):
                description = f"a grouping of '{measurement.name}' into bands"
                found.append(Derivation(grouping, (measurement,), bands, description))
                break
    return found


def _bands(grouping: Column, measurement: Column) -> _Bands | None:
    seen = ~measurement.missing
    members = [measurement.values[seen & (grouping.values == label)] for label in grouping.support]
    sizes = np.array([len(values) for values in members])
    if not sizes.all() or np.count_nonzero(sizes >= _EVIDENCE) < 2:
        return None
    order = np.argsort([values.min() for values in members])
    tops = np.array([members[i].max() for i in order[:-1]])
    bottoms = np.array([members[i].min() for i in order[1:]])
    if (tops >= bottoms).any():
        return None
    return _Bands(measurement.name, (tops + bottoms) / 2, grouping.support[order])


def band_notice(band: Derivation) -> Notice:
    name = band.target.name
    fact = f"'{name}' is {band.description}, so the two are imputed to agree."
    return Notice("bands", fact, "", (name, band.parts[0].name))
