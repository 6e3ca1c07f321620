"""A model's estimates at every point of a grid of departures from MAR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.mnar.tipping import Scale, Tipping
from pybridge.models.estimates import Estimates, stacked_tables
from pybridge.numerics.linalg import Array
from pybridge.text import listed

_GAINS = "is not significant under MAR, and becomes so"


@dataclass(frozen=True, eq=False)
class TippingCurve:
    """With two axes it is a map."""

    column: str
    scale: Scale
    asked: Mapping[str, Array]
    """Each axis's name, and the departures that were asked for."""
    points: Array
    """(points, axes): those asked for, and any more that the tipping points need."""
    fits: tuple[Estimates, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = stacked_tables(self.fits)
        points = np.repeat(self.points, len(self.fits[0].terms), axis=0)
        return pd.DataFrame(points, columns=list(self.asked)).join(rows)

    def tidy(self) -> pd.DataFrame:
        asked = self.table[list(self.asked)].isin(self.asked).all(axis=1)
        return self.table[asked].reset_index(drop=True)

    def along(self, axis: int, term: str) -> tuple[Array, pd.DataFrame]:
        """One term's rows along one axis, with any other left under MAR."""
        others = list(self.asked)
        name = others.pop(axis)
        rows = self.table[(self.table["term"] == term) & (self.table[others] == 0).all(axis=1)]
        return rows[name].to_numpy(), rows

    def tipping(self, axis: int, term: str) -> Tipping:
        return Tipping.of(term, *self.along(axis, term))

    def sentences(
        self, axis: int, terms: Sequence[str], word: Callable[[str], str] = str
    ) -> tuple[list[str], list[str]]:
        """One for each term that tips, the most fragile first; and those about the rest."""
        scale = self.scale
        found = [self.tipping(axis, term) for term in terms]

        def condition(size: str) -> str:
            return f"{self._if(axis)} {scale.premise.format(size=size, column=word(self.column))}"

        tipped = []
        for one in sorted(filter(_tips, found), key=_fragility):
            change = "loses significance" if one.significant else _GAINS
            where = condition(f"about {scale.size(one.significance)}")
            tipped.append(
                f"The estimate for {word(one.term)} {change} {where}{scale.further(one)}."
            )
        steady = []
        throughout = condition(scale.span(np.unique(self.points[:, axis])))
        for significant, state in ((True, "significant"), (False, "non-significant")):
            alike = (one for one in found if one.significant == significant and not _tips(one))
            if names := [word(one.term) for one in alike]:
                subject = "estimate for {} stays" if len(names) == 1 else "estimates for {} stay"
                steady.append(
                    f"The {subject.format(listed(names, quote=''))} {state} {throughout}."
                )
        return tipped, steady

    def sentence(self, axis: int, term: str, word: Callable[[str], str] = str) -> str:
        tipped, steady = self.sentences(axis, [term], word)
        return (tipped or steady)[0]

    def _if(self, axis: int) -> str:
        return "if"


def _tips(found: Tipping) -> bool:
    return not np.isnan(found.significance)


def _fragility(found: Tipping) -> tuple[bool, float]:
    return not found.significant, abs(found.significance)
