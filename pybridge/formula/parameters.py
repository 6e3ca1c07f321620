"""What each coefficient of a model stands for, so that nothing need read its name."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pybridge.formula.expression import Expression
from pybridge.formula.formula import Term

INTERCEPT = "(Intercept)"


class Role(Enum):
    INTERCEPT = "intercept"
    SLOPE = "slope"
    THRESHOLD = "threshold"
    DISPERSION = "dispersion"


class Part(NamedTuple):
    """One variable's part in a coefficient."""

    variable: Expression
    level: str | None = None
    suffix: str = ""
    """Which of a spline's or a polynomial's columns."""

    def __str__(self) -> str:
        return self.variable.label + (self.suffix if self.level is None else f"[{self.level}]")


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role = Role.SLOPE
    parts: tuple[Part, ...] = ()
    """Empty unless it is a coefficient of a formula's term."""
    equation: str = ""
    """In a multinomial model, the outcome's level."""

    @property
    def term(self) -> Term:
        return tuple(part.variable for part in self.parts)
