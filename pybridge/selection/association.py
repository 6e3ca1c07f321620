"""One measure of association for any two columns: the first canonical correlation.

Numbers enter as ranks and factors as indicators, so it reduces to Spearman's ρ, φ or η.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Source
from pybridge.numerics.linalg import Array

_CELLS = 500_000  # rows x imputations: beyond this, more imputations change nothing that shows


class Associations:
    """On the rows where both are observed; on imputations, averaged over them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.draws = range(min(source.m, max(1, _CELLS // source.table.rows)))
        self._codes: dict[str, Array] = {}
        self._bases: dict[str, Array] = {}

    def __call__(self, first: str, second: str) -> float:
        rows = (self._ranked(first)[0] >= 0) & (self._ranked(second)[0] >= 0)
        if rows.sum() <= 2:
            return 0.0
        return _canonical(self._basis(first, rows), self._basis(second, rows))

    def with_missingness(self, name: str, incomplete: Column) -> float:
        rows = self._ranked(name)[0] >= 0
        missing = incomplete.missing[None, rows].astype(np.intp)
        return _canonical(self._basis(name, rows), _rank_basis(missing))

    def _ranked(self, name: str) -> Array:
        """Each cell's position among the column's distinct values; -1 if it is missing."""
        if name not in self._codes:
            values = self.source.stack(name, self.draws)
            codes = np.unique(values, return_inverse=True)[1].reshape(values.shape)
            self._codes[name] = np.where(np.isnan(values), -1, codes).astype(np.int32)
        return self._codes[name]

    def _basis(self, name: str, rows: Array) -> Array:
        whole = bool(rows.all())
        if whole and name in self._bases:
            return self._bases[name]
        build = _level_basis if self.source.table[name].width > 1 else _rank_basis
        basis = build(self._ranked(name).compress(rows, axis=1))
        return self._bases.setdefault(name, basis) if whole else basis


def _rank_basis(codes: Array) -> Array:
    """Centred mid-ranks of unit length, (draws, 1, rows)."""
    ranks = np.empty(codes.shape)
    for out, row in zip(ranks, codes, strict=True):
        counts = np.bincount(row)
        (counts.cumsum() - counts / 2 - len(row) / 2).take(row, out=out)
    return (ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300))[:, None]


def _level_basis(codes: Array) -> Array:
    """Indicators of unit length, then centred: their cross-product is a projection."""
    indicators = codes[:, None] == np.arange(codes.max() + 1)[:, None]
    scaled = indicators / np.sqrt(np.maximum(indicators.sum(axis=2, keepdims=True), 1))
    return scaled - scaled.mean(axis=2, keepdims=True)


def _canonical(first: Array, second: Array) -> float:
    cross = first @ second.mT
    # The largest singular value; of one row or column, that is its length, which is quicker.
    kind: Any = 2 if min(cross.shape[1:]) > 1 else "fro"
    return float(np.linalg.norm(cross, kind, axis=(1, 2)).mean())
