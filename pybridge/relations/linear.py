"""Finding columns that are exact linear functions of others: duplicates, other units, totals."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from pybridge.data.table import Encoded
from pybridge.numerics.linalg import Array, centre, independent, standardise, triangle

_EXACT = 1e-6  # residual SD over the column's SD; single-precision copies pass, rounded ones do not
_LEAST_SLOPE = 30 * _EXACT  # standardised, of a column that takes part in a relation
_SPARE_ROWS = 10  # beyond the number of terms, so that an exact fit is no accident
_SEARCHED_ROWS = 1500  # or three for each term; what they suggest is verified on every row
_NEIGHBOURS = 24  # the closest terms, among which an unsettled one is examined
_CLOSENESS_ROWS = 20_000
_RIDGE = 0.05  # on the correlations, which an exact relation makes singular


class Relation(NamedTuple):
    """matrix[target] = constant + slopes @ matrix[parts], wherever all are observed."""

    target: int
    parts: Array
    slopes: Array
    constant: float


class _Rank(NamedTuple):
    """Of the columns in a relation, the one that ranks highest becomes its target."""

    unprotected: bool
    total: bool
    missing: int


def find_relations(encoded: Encoded, protect: Collection[str] = ()) -> list[Relation]:
    """Relations in an order in which they can be applied.

    The target of each is a total rather than its part, else the column with most missing values,
    else the later one; a protected column is a target only of other protected ones.
    """
    columns = encoded.columns
    rank = {c.name: _Rank(c.name not in protect, False, len(c.missing_rows)) for c in columns}
    relations = _search(encoded, rank)
    totals = [encoded.names([term])[0] for r in relations if (term := _total(r)) is not None]
    if set(totals) <= set(encoded.names(r.target for r in relations)):
        return relations
    return _search(encoded, rank | {name: _Rank(name not in protect, True, 0) for name in totals})


def _total(relation: Relation) -> int | None:
    """The one term that stands alone on its side of the equation."""
    terms = np.append(relation.parts, relation.target)
    positive = np.append(relation.slopes > 0, False)
    for side in (positive, ~positive):
        if side.sum() == 1 and len(terms) > 2:
            return int(terms[side][0])
    return None


def _search(encoded: Encoded, rank: dict[str, _Rank]) -> list[Relation]:
    x = encoded.matrix
    seen = ~np.isnan(x)
    order = sorted(range(len(x)), key=lambda term: rank[encoded.columns[encoded.owner[term]].name])
    found: dict[int, Relation] = {}

    def examine(terms: list[int]) -> list[int]:
        """Record the relations among these terms. Return those about which the rows say nothing."""
        rows = np.flatnonzero(seen[terms].all(axis=0))
        if len(rows) < len(terms) + _SPARE_ROWS:
            return terms
        rows = rows[:: max(1, len(rows) // max(_SEARCHED_ROWS, 3 * len(terms)))]
        unclear = []
        for target, parts in _dependencies(x[np.array(terms)[:, None], rows]):
            relation = _verified(x, seen, terms[target], np.array(terms)[parts])
            if relation is None:
                unclear.append(terms[target])
            else:
                found[relation.target] = relation
        return unclear

    # Complete rows settle nearly everything. The rest is examined among its closest neighbours.
    if unclear := examine(order):
        closeness = _closeness(x)
        for term in unclear:
            if term in found:
                continue
            group = {term}
            rows = seen[term]
            for other in np.argsort(-closeness[term])[: _NEIGHBOURS + 1]:
                if other not in found and (rows & seen[other]).sum() > len(group) + _SPARE_ROWS:
                    group.add(other)
                    rows = rows & seen[other]
            examine([member for member in order if member in group])
    return [found[term] for term in order if term in found]


def _dependencies(x: Array) -> Iterator[tuple[int, Array]]:
    r = triangle(centre(x)[0])
    r /= np.maximum(np.linalg.norm(r, axis=0), 1e-300)
    kept = independent(r, _EXACT)[0]
    for target in np.setdiff1d(np.arange(len(x)), kept):
        earlier = kept[kept < target]
        slopes = np.linalg.lstsq(r[:, earlier], r[:, target])[0]
        yield int(target), earlier[np.abs(slopes) > _LEAST_SLOPE]


def _verified(x: Array, seen: Array, target: int, parts: Array) -> Relation | None:
    rows = np.flatnonzero(seen[target] & seen[parts].all(axis=0))
    centred, means = centre(x[np.append(parts, target)[:, None], rows])
    scale = centred.std(axis=1)
    if not parts.size or not scale.all():
        return None
    z = centred / scale[:, None]
    slopes = np.linalg.lstsq(z[:-1].T, z[-1])[0]
    # A 0/1 column can match by chance on a few rows, or on rows that lack the exceptions.
    varied = (centred[-1] != np.median(centred[-1])).sum() >= _SPARE_ROWS
    if (z[-1] - slopes @ z[:-1]).std() > _EXACT or not (varied or len(rows) == seen[target].sum()):
        return None
    slopes *= scale[-1] / scale[:-1]
    return Relation(target, parts, slopes, float(means[-1] - slopes @ means[:-1]))


def _closeness(x: Array) -> Array:
    """The size of partial correlations, with missing values at the mean."""
    z = np.nan_to_num(standardise(x[:, :: max(1, x.shape[1] // _CLOSENESS_ROWS)])[0])
    precision = np.linalg.inv(z @ z.T / z.shape[1] + _RIDGE * np.eye(len(z)))
    scale = np.sqrt(np.diagonal(precision))
    return np.abs(precision) / np.outer(scale, scale)
