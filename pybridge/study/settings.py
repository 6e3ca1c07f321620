"""Everything that decides the result of `analyze`, and so everything that a plan holds."""

from __future__ import annotations

from dataclasses import dataclass, field

from pybridge.errors import DataError, require_whole
from pybridge.selection.thresholds import Thresholds
from pybridge.validation.bootstrap import INNER_M


@dataclass(frozen=True, kw_only=True)
class Settings:
    outcome: str
    candidates: tuple[str, ...] | None = None
    auxiliary: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    family: str | None = None
    event: object = None
    m: int | None = None
    iterations: int | None = None
    stepwise: bool = False
    weighting: bool = False
    bootstrap: int = 0
    bootstrap_m: int = INNER_M
    id: str | None = None
    seed: int
    thresholds: Thresholds = field(default_factory=Thresholds)

    def __post_init__(self) -> None:
        if not isinstance(self.outcome, str):
            raise DataError(f"outcome is a column's name, not a {type(self.outcome).__name__}.")
        for name, least in (("m", 2), ("iterations", 1), ("bootstrap", 0), ("bootstrap_m", 2)):
            if (value := getattr(self, name)) is not None:
                require_whole(value, name, least)
        for name in ("stepwise", "weighting"):
            if getattr(self, name) not in (True, False):
                raise DataError(f"{name} is true or false, not {getattr(self, name)!r}.")
