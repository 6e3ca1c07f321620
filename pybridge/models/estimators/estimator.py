"""What every estimator offers, and the one loop over imputations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from pybridge.errors import DataError, ModelError, Notice
from pybridge.formula.formula import columns_of
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.sandwich import Sandwich
from pybridge.text import listed


class Solved(NamedTuple):
    """The fits to some of the data sets. An aliased term has NaN."""

    coefficients: Array  # (B, p)
    covariances: Array  # (B, p, p)
    rows: int


class Estimator(ABC):
    """Made for one sample, which it refuses if it cannot take it.

    So it can carry a start from one imputation to the next, and note what it finds on the way.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.regression = regression = sample.regression
        self.title = regression.family.title
        self.parameters = sample.matrix.parameters
        self.robust = regression.robust
        self.sandwich = Sandwich(self.robust) if self.robust else None
        self.firth = regression.firth
        self.complete_df: float | Array = np.inf
        self.covariance_errors: Array | None = None
        self.figures: dict[str, Any] = {}
        self.components: dict[str, float] = {}
        self.notices: list[Notice] = []
        if self.firth and not regression.family.takes_firth:
            raise DataError(f"firth does not apply to the {regression.family} family.")

    def batches(self) -> list[range]:
        """The data sets that are solved together: by default, one at a time."""
        return [range(draw, draw + 1) for draw in range(self.sample.source.m)]

    @abstractmethod
    def solve(self, draws: range) -> Solved: ...

    @abstractmethod
    def finish(self) -> None:
        """After the last batch: set the df, the figures, the components and further notices."""

    def run(self) -> Solved:
        """All the data sets."""
        batches = self.batches()
        solved = [self.solve(draws) for draws in batches]
        rows = np.average([batch.rows for batch in solved], weights=list(map(len, batches)))
        return Solved(
            np.concatenate([batch.coefficients for batch in solved]),
            np.concatenate([batch.covariances for batch in solved]),
            round(rows),
        )

    def aliasing(self, coefficients: Array) -> list[Notice]:
        """Names the terms that are not estimable, which must be the same in every imputation."""
        aliased = np.isnan(coefficients)
        if (uneven := (aliased != aliased[0]).any(axis=0)).any():
            count = aliased[:, uneven].any(axis=1).sum()
            raise ModelError(
                f"{self._named(uneven)} cannot be estimated in {count} of the {len(aliased)} "
                "imputations, where too few rows have those levels. The coefficients would not "
                "mean the same in each. Merge levels, or fit fewer terms."
            )
        if not aliased.any():
            return []
        fact = (
            "Not estimable, being constant or determined by earlier terms in the rows used: "
            f"{self._named(aliased[0])}."
        )
        return [Notice("not_estimable", fact, "", self._columns(aliased[0]))]

    def _require_plain_sandwich(self, model: str) -> None:
        if self.robust not in (None, "HC0"):
            raise DataError(f'{model} has one kind of robust errors: "HC0", or True.')

    def _named(self, marked: Array) -> str:
        return listed(parameter.name for parameter in compress(self.parameters, marked))

    def _columns(self, marked: Array) -> tuple[str, ...]:
        parameters = compress(self.parameters, marked)
        return tuple(columns_of(variable for one in parameters for variable in one.term))
