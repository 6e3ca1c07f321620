"""Names and numbers as a journal prints them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.models.fit import Fit
from pybridge.text import number, p_text

_PART = re.compile(r"([^:\[\]]+)(\[[^\[\]]*\])?")
_FACTOR = re.compile(r"^factor\((.*)\)$")
MEASURES = {
    "auc": "Area under the ROC curve",
    "brier": "Brier score",
    "r_squared": "R²",
    "rmse": "Root mean squared error",
    "concordance": "Concordance (Harrell's C)",
    "calibration_intercept": "Calibration in the large",
    "calibration_slope": "Calibration slope",
    "hosmer_lemeshow_p": "Hosmer–Lemeshow p",
    "dispersion": "Dispersion (Pearson)",
    "largest_residual": "Largest standardised residual",
    "residuals_beyond_3": "Residuals beyond ±3",
    "largest_leverage": "Largest leverage",
    "high_leverage_rows": "Rows with over three times the mean leverage",
    "largest_cooks_distance": "Largest Cook's distance",
    "influential_rows": "Rows with Cook's distance over 4/N",
}


@dataclass(frozen=True)
class Names:
    labels: Mapping[str, str]
    """With every column, so that a colon in a name is not read as an interaction."""

    def column(self, name: str) -> str:
        return self.labels.get(name) or name

    def columns(self, names: Iterable[str]) -> list[str]:
        return list(map(self.column, names))

    def term(self, term: str) -> str:
        """A coefficient's name, with each variable's label and level."""
        if term in self.labels or not (parts := _PART.findall(term)):
            return self.column(term)
        if ":".join(name + level for name, level in parts) != term:
            return term
        words = (
            self.column(_FACTOR.sub(r"\1", name)) + f": {level[1:-1]}" * bool(level)
            for name, level in parts
        )
        return " × ".join(words)

    @staticmethod
    def figure(value: float | None, digits: int = 3) -> str:
        if value is None or math.isnan(value):
            return "–"
        if 1e-9 < abs(value) < 1e-4:
            return np.format_float_positional(value, digits, fractional=False, trim="-").replace(
                "-", "−"
            )
        return number(value, digits).replace("-", "−").replace("inf", "∞")

    def interval(self, row: Mapping[str, float], ratio: str | None) -> tuple[str, str]:
        values = np.array([row[key] for key in ("estimate", "conf_low", "conf_high")])
        return self.estimate(*(np.exp(values.clip(max=700)) if ratio else values))

    def estimate(self, value: float, low: float, high: float) -> tuple[str, str]:
        """An estimate and its interval, with the decimals that the interval's width deserves."""
        width = min(value - low, high - value)
        if 1e-6 < width < math.inf and max(-low, high) < 1e7:
            places = max(2 if abs(value) < 10 else 0, -math.floor(math.log10(width / 2)))
            words = [f"{x:z,.{places}f}".replace("-", "−") for x in (value, low, high)]
        else:
            words = [self.figure(x) for x in (value, low, high)]
        return words[0], f"{words[1]} to {words[2]}"


def effects(fit: Fit, *, exponentiate: bool = False) -> pd.DataFrame:
    """The rows of a fit's table that are estimable effects, not intercepts or thresholds."""
    table = fit.tidy(exponentiate=exponentiate)
    return table[table["term"].isin(fit.slopes) & np.isfinite(table["conf_low"])]


def percent(share: float, decimals: int = 1) -> str:
    return "–" if math.isnan(share) else f"{share:.{decimals}%}"


def decimals(value: float, places: int = 2) -> str:
    """Fixed places, unless the size of the number makes that absurd."""
    if math.isnan(value) or abs(value) >= 1000:
        return Names.figure(value)
    return f"{value:z.{places}f}".replace("-", "−")


def p_value(p: float | None, name: str = "") -> str:
    return p_text(p, name).replace("-", "–")
