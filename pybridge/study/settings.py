"""Everything that decides the result of `analyze`, and so everything that a plan holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from pybridge.data.declarations import as_names
from pybridge.options.declared import OPTIONS
from pybridge.options.kinds import NAMES
from pybridge.parallel import settle_seed
from pybridge.selection.thresholds import Thresholds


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
    bootstrap_m: int = 0
    id: str | None = None
    seed: int
    thresholds: Thresholds = field(default_factory=Thresholds)

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> Settings:
        """From the arguments of `analyze`, checked as a plan's are."""
        given = dict(arguments)
        given["seed"] = settle_seed(given["seed"])
        given["thresholds"] = Thresholds.of(given["thresholds"])
        values: dict[str, Any] = {}
        for part in fields(Settings):
            value = given[part.name]
            kind = OPTIONS[part.name].kind
            if kind is NAMES and isinstance(value, Iterable):
                value = tuple(as_names(value))
            if value is not None or part.default not in (None, ()):
                kind.check(part.name, value)
                values[part.name] = value
        values["exclude"] = tuple(as_names([*values.get("exclude", ()), *as_names(given["id"])]))
        return Settings(**values)
