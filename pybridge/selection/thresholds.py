"""The cut-offs of the process. The defaults are the paper's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pybridge.errors import DataError, require_known


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    screen: float = 0.2
    """A candidate goes if its p-value alone is above this."""
    collinearity: float = 0.4
    """A candidate goes if its association with a stronger one is above this."""
    selection: float = 0.05
    """The p-value to enter the model, or to stay in it."""
    missing: float = 0.05
    """The share of incomplete rows up to which complete cases are accepted."""
    mcar: float = 0.05
    """Complete cases are accepted if the p-value of Little's test is above this."""
    isni: float = 0.5
    """A standardized ISNI from here up is sensitive."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int | float) or not 0 <= value <= (
                1e9 if name == "isni" else 1
            ):
                raise DataError(f"The threshold '{name}' cannot be {value!r}.")

    @staticmethod
    def of(given: Thresholds | Mapping[str, float] | None) -> Thresholds:
        if isinstance(given, Thresholds):
            return given
        if not isinstance(given, Mapping | None):
            raise DataError(f'thresholds names each one, as in {{"screen": 0.1}}, not {given!r}.')
        for name in given or {}:
            require_known(name, asdict(Thresholds()), "threshold")
        return Thresholds(**(given or {}))
