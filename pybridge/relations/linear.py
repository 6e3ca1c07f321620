"""Finding columns that are exact linear functions of others: duplicates, other units, totals."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from pybridge.data.table import Encoded
from pybridge.numerics.linalg import Array, centre, independent, standardise, triangle

_EXACT = 1e-6  # residual SD over the column's SD; single-precision copies pass, rounded ones do not
_SPARE_ROWS = 10
_SAMPLE = 1500
_NEIGHBOURS = 24


class Relation(NamedTuple):
    """matrix[target] = constant + slopes @ matrix[parts], wherever all are observed."""

    target: int
    parts: Array
    slopes: Array
    constant: float


def find_relations(encoded: Encoded, protect: Collection[str] = ()) -> list[Relation]:
    """Relations in an order in which they can be applied.

    The target of each is a total rather than its part, else the column with most missing values,
    else the later one; a protected column is a target only of other protected ones.
    """
    rank = {c.name: (c.name not in protect, False, len(c.missing_rows)) for c in encoded.columns}
    relations = _search(encoded, rank)
    totals = [encoded.names([term])[0] for r in relations if (term := _total(r)) is not None]
    if set(totals) <= set(encoded.names(r.target for r in relations)):
        return relations
    return _search(encoded, rank | {name: (rank[name][0], True, 0) for name in totals})


def _total(relation: Relation) -> int | None:
    """The one term that stands alone on its side of the equation."""
    terms, positive = (
        np.append(relation.parts, relation.target),
        np.append(relation.slopes > 0, False),
    )
    for side in (positive, ~positive):
        if side.sum() == 1 and len(terms) > 2:
            return int(terms[side][0])
    return None


def _search(encoded: Encoded, rank: dict[str, tuple[bool, bool, int]]) -> list[Relation]:
    x, seen = encoded.matrix, ~np.isnan(encoded.matrix)
    order = sorted(range(len(x)), key=lambda term: rank[encoded.columns[encoded.owner[term]].name])
    found: dict[int, Relation] = {}

    def examine(terms: list[int]) -> list[int]:
        """Record the relations among these terms. Return those about which the rows say nothing."""
        rows = np.flatnonzero(seen[terms].all(axis=0))
        if len(rows) < len(terms) + _SPARE_ROWS:
            return terms
        rows = rows[:: max(1, len(rows) // max(_SAMPLE, 3 * len(terms)))]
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
            group, rows = {term}, seen[term]
            for other in np.argsort(-closeness[term])[: _NEIGHBOURS + 1]:
                if other not in found and (rows & seen[other]).sum() > len(group) + _SPARE_ROWS:
                    group, rows = group | {other}, rows & seen[other]
            if term not in found:
                examine([member for member in order if member in group])
    return [found[term] for term in order if term in found]


def _dependencies(x: Array) -> Iterator[tuple[int, Array]]:
    r = triangle(centre(x)[0])
    r /= np.maximum(np.linalg.norm(r, axis=0), 1e-300)
    kept = independent(r, _EXACT)[0]
    for target in np.setdiff1d(np.arange(len(x)), kept):
        earlier = kept[kept < target]
        slopes = np.linalg.lstsq(r[:, earlier], r[:, target])[0]
        yield int(target), earlier[np.abs(slopes) > 30 * _EXACT]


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
    """The size of partial correlations, with holes at the mean."""
    z = np.nan_to_num(standardise(x[:, :: max(1, x.shape[1] // 20_000)])[0])
    precision = np.linalg.inv(z @ z.T / z.shape[1] + 0.05 * np.eye(len(z)))
    scale = np.sqrt(np.diagonal(precision))
    return np.abs(precision) / np.outer(scale, scale)
