"""Linear combinations of estimates, which need no population."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pybridge.errors import require_known
from pybridge.models.estimands.estimand import Estimand, Quantity

if TYPE_CHECKING:
    from pybridge.models.estimates import Estimates


class Contrasts(Estimand):
    title = "Linear contrasts"

    def __init__(self, basis: Estimates, weights: Mapping[str, Any]) -> None:
        if not all(isinstance(value, Mapping) for value in weights.values()):
            label = " ".join(f"{weight:+g}*{term}" for term, weight in weights.items())
            weights = {label.lstrip("+"): weights}
        self.basis = basis
        self.ratio = basis.ratio
        self.weights = {label: dict(combination) for label, combination in weights.items()}

    def evaluate(self) -> dict[str, Quantity]:
        basis = self.basis
        quantities = {}
        for label, combination in self.weights.items():
            gradient = np.zeros(len(basis.terms))
            for term, weight in combination.items():
                require_known(term, basis.terms, "coefficient")
                gradient[basis.positions([term])] = weight
            quantities[label] = Quantity(np.nan_to_num(basis.estimates) @ gradient, gradient[None])
        return quantities
