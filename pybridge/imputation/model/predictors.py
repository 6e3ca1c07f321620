"""Choosing each column's predictors, with a reason for every column left out."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pybridge.data.declarations import as_names
from pybridge.errors import DataError, require_known
from pybridge.imputation.model.pilot import Pilot
from pybridge.imputation.model.specification import Specification
from pybridge.imputation.plan import Omission
from pybridge.numerics.linalg import Array, pairwise_correlation, standardise

_MIN_CORRELATION = 0.1
_MAX_AUTOMATIC = 25  # columns (van Buuren, 2018, section 6.3.2)
_MAX_PARAMETERS = 1500  # in one multinomial model
_ALWAYS_ROOM, _ROWS_PER_TERM = 20, 5  # where any column may be analysed
_ECHO = 0.7  # share of the variance left by other columns
_TWINS = 0.95
_SAMPLE = 20_000


class Chooser:
    def __init__(self, specification: Specification, pilot: Pilot) -> None:
        self.specification, self.pilot = specification, pilot
        self.table = table = pilot.layout.table
        self.names = specification.names
        self.echoes: dict[str, list[str]] = {}
        wish = specification.options.predictors
        if wish not in (None, "auto") and not isinstance(wish, Mapping):
            raise DataError('predictors is "auto", or {column: its predictors or "auto"}.')
        self.options = dict(wish) if isinstance(wish, Mapping) else dict.fromkeys(self.names, wish)
        for name in self.options.keys() - set(self.names):
            require_known(name, table.names, "column")

    def choose(self, name: str, fitted: Array) -> tuple[list[str], dict[str, Omission]]:
        fitted_rows = int(fitted.sum())
        spec = self.specification
        wish = self.options.get(name)
        left_out = self._circular(name)
        wanted = [*spec.analysed, *spec.options.protected]
        analysed = wanted if name in wanted else []
        outcomes = [
            other
            for other in spec.analysed
            if analysed and spec.formula and other not in spec.formula.predictors
        ]
        if wish not in (None, "auto"):
            chosen = as_names(wish)
            for other in chosen:
                require_known(other, [*self.names, *spec.by], "usable predictor")
            left_out |= {
                o: Omission.NOT_LISTED for o in self.names if o not in [*chosen, *outcomes, name]
            }
        others = [other for other in self.names if other != name and other not in left_out]
        if wish is None:
            left_out |= self._weak(name, fitted, others, wanted)
            self.echoes[name] = self._echoes(name, fitted, [o for o in others if o not in left_out])
            missing_rows = self.table[name].missing_rows
            left_out |= {
                o: Omission.ECHO
                for o in self.echoes[name]
                if self.table[o].missing[missing_rows].all()
            }
            others = [other for other in others if other not in left_out]
        room = max(2, fitted_rows // 2)
        if self.table[name].kind == "nominal":
            room = min(room, _MAX_PARAMETERS // self.table[name].width)
        if wish == "auto" or sum(self.table[other].width for other in others) >= room:
            strength = dict(zip(self.names, self._strength[self.names.index(name)], strict=True))
            ranked = sorted(
                others, key=lambda o: (o not in outcomes, o not in analysed, -strength[o])
            )
            room = room if wish == "auto" else max(2, room * 2 // 3)
            for rank, other in enumerate(ranked):
                optional = wish == "auto" and other not in analysed
                if optional and strength[other] < _MIN_CORRELATION:
                    left_out[other] = Omission.UNCORRELATED
                elif optional and rank >= _MAX_AUTOMATIC:
                    left_out[other] = Omission.NOT_STRONGEST
                elif self.table[other].width >= room:
                    left_out[other] = Omission.CROWDED
                else:
                    room -= self.table[other].width
        return [other for other in others if other not in left_out], left_out

    def _weak(
        self, name: str, fitted: Array, others: list[str], wanted: list[str]
    ) -> dict[str, Omission]:
        """Where auxiliaries are many, those that tell nothing. Each would add its noise.

        Their bias, in standard errors, grows as their number over the root of the rows. With no
        analysis to go by, any column may matter, so more are let in.
        """
        kept = [other for other in others if other in wanted]
        auxiliaries = [other for other in others if other not in wanted]
        rows = fitted.sum()
        known = self.specification.formula and not self.specification.options.protected
        room = np.sqrt(rows) if known else max(_ALWAYS_ROOM, rows / _ROWS_PER_TERM)
        if sum(self.table[other].width for other in auxiliaries) <= room:
            return {}
        useful = self.pilot.useful(name, fitted, kept, auxiliaries)
        return {
            other: Omission.WEAK if wanted else Omission.CROWDED
            for other in auxiliaries
            if other not in useful
        }

    def _echoes(self, name: str, fitted: Array, others: list[str]) -> list[str]:
        """Columns that nearly fix this one but are missing with it, as BMI is with height.

        There they only hand back its own imputations, and the pair would drift with every flaw in
        its two regressions. So this one is imputed without them, and then they from it.
        """
        own = self.table[name]
        found = []
        for other in self.table.columns(others):
            later = (len(other.missing_rows), self.names.index(other.name))
            if later < (len(own.missing_rows), self.names.index(name)):
                continue
            if other.is_missing_with(own) and own.kind == "continuous":
                rest = [o for o in others if o != other.name]
                if self.pilot.explained_by(name, other.name, fitted, rest) > _ECHO:
                    found.append(other.name)
        return found

    def twins(self, name: str) -> list[str]:
        """Near copies and echoes. Imputed from each other alone, the pair would never move."""
        closeness = self._correlation[0][self.names.index(name)]
        return [
            other
            for other, r in zip(self.names, closeness, strict=True)
            if (r > _TWINS and other != name) or other in self.echoes.get(name, ())
        ]

    def _circular(self, name: str) -> dict[str, Omission]:
        spec = self.specification
        left_out = {n: why for n, why in spec.replaced.items() if n != name}
        left_out |= dict.fromkeys(sorted(spec.options.unrelated.get(name, ())), Omission.LINKED)
        depends = {name}
        for derivation in spec.derivations:
            if depends.intersection(part.name for part in derivation.parts):
                depends.add(derivation.target.name)
                left_out[derivation.target.name] = Omission.DERIVED
        for band in spec.leading_bands:
            if band.target.name == name:
                left_out[band.parts[0].name] = Omission.BANDED
        for condition in spec.conditions.values():
            if depends.intersection(condition.test.columns):
                left_out[condition.column] = Omission.CONDITIONAL
        return {other: why for other, why in left_out.items() if other in self.names}

    @cached_property
    def _strength(self) -> Array:
        """Each column's largest correlation with another's values, or with its being missing."""
        values, z, starts = self._correlation
        missing = standardise(np.isnan(z[starts]).astype(float))[0]
        with_missing = np.abs(pairwise_correlation(np.concatenate([missing, z]))[0])
        return np.maximum(
            values, np.maximum.reduceat(with_missing[: len(starts), len(starts) :], starts, axis=1)
        )

    @cached_property
    def _correlation(self) -> tuple[Array, Array, Array]:
        """Between columns, by their closest pair of terms. A factor has a term for every level."""
        rows = slice(None, None, max(1, self.table.rows // _SAMPLE))
        blocks = []
        for column in self.table.columns(self.names):
            terms = column.encode(column.values[rows])
            blocks.append(np.vstack([terms, terms.sum(axis=0)]) if column.width > 1 else terms)
        starts = np.cumsum([0, *map(len, blocks[:-1])])
        z = standardise(np.concatenate(blocks))[0]
        correlation, shared = pairwise_correlation(z)
        by_term = np.abs(correlation) * (shared > 4)
        return (
            np.maximum.reduceat(np.maximum.reduceat(by_term, starts, axis=0), starts, axis=1),
            z,
            starts,
        )
