"""Average marginal effects, over the rows that were fitted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from pybridge.errors import ModelError, require_known
from pybridge.formula.formula import columns_of
from pybridge.models.estimands.estimand import (
    MarginalEstimand,
    Population,
    Quantity,
    predicting_family,
)
from pybridge.numerics.families import BINOMIAL, COX

if TYPE_CHECKING:
    from pybridge.models.fit import Fit

_STEP = 1e-5  # SDs, on each side of a value, for the slope there


class Effects(MarginalEstimand):
    """Each of `levels` is compared with the first. There are none for a slope."""

    def __init__(self, fit: Fit, name: str, scale: str) -> None:
        require_known(scale, ("difference", "ratio"), "scale")
        family = predicting_family(fit)
        formula = fit.regression.formula
        require_known(name, formula.predictors, "predictor")
        if family is COX:
            raise ModelError("A Cox model has no mean outcome to average; read its hazard ratios.")
        self.fit = fit
        self.column = column = fit.sample.table[name]
        self.levels: list[float] = []
        if column.kind != "continuous" or formula.takes_as_factor(name):
            self._require_estimable()
            values = column.values[fit.sample.rows]
            self.levels = np.unique(values[~np.isnan(values)]).tolist()
        else:
            self._require_smooth()
        self.step = _STEP * float(np.nanstd(column.values))
        what = "risk" if family is BINOMIAL else "mean"
        self.scale = "response"
        self.title = f"Average marginal {what} difference"
        if scale == "ratio":
            self.scale = "log"
            self.ratio = f"{what} ratio"
            self.title = f"Average marginal log {self.ratio}"

    def grid(self) -> Iterator[tuple[float, Population]]:
        rows = Population.fitted(self.fit.sample)
        name = self.column.name
        if self.levels:
            return ((level, rows.at(name, level)) for level in self.levels)
        return ((sign, rows.moved(name, sign * self.step)) for sign in (-1, 1))

    def contrasts(self, means: Mapping[float, Quantity]) -> dict[str, Quantity]:
        name, word = self.column.name, self.column.word
        if not self.levels:
            return {f"{name}: per unit": (means[1] - means[-1]) / (2 * self.step)}
        first, *others = self.levels
        return {f"{name}: {word(v)} vs {word(first)}": means[v] - means[first] for v in others}

    def _require_estimable(self) -> None:
        name = self.column.name
        own = [name in columns_of(parameter.term) for parameter in self.fit.parameters]
        if not self.fit.estimable[own].all():
            raise ModelError(
                f"Some effect of '{name}' is not estimable, so neither is its average."
            )

    def _require_smooth(self) -> None:
        name = self.column.name
        for variable in self.fit.regression.formula.variables:
            if name in variable.columns and variable.has_steps:
                raise ModelError(
                    f"{variable.label} changes in steps, so '{name}' has no slope to average. "
                    "Make it a column, and ask for its effects."
                )
