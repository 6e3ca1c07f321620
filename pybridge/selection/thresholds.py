"""The cut-offs of the process. The defaults are the paper's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pybridge.errors import DataError, require_known

_LARGEST_ISNI = 1e9


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The cut-offs of `analyze`. The defaults are those of Van Ness et al. (2007).

    screen: a candidate goes if its p-value alone is above this.
    collinearity: a candidate goes if its association with a stronger one is above this.
    selection: the p-value to enter the model, or to stay in it.
    missing: the share of incomplete rows up to which complete cases are accepted.
    mcar: complete cases are accepted if the p-value of Little's test is above this.
    isni: a standardized ISNI from here up is sensitive.

    >>> pb.Thresholds(screen=0.1).selection
    0.05
    """

    screen: float = 0.2
    collinearity: float = 0.4
    selection: float = 0.05
    missing: float = 0.05
    mcar: float = 0.05
    isni: float = 0.5

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            largest = _LARGEST_ISNI if name == "isni" else 1
            if not isinstance(value, int | float) or not 0 <= value <= largest:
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
