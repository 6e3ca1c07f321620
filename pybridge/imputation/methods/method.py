"""What the rest of the package needs to know of an imputation method."""

from __future__ import annotations

from dataclasses import dataclass

from pybridge.imputation.engine.visit import Draw

CONTINUOUS = ("continuous",)


@dataclass(frozen=True)
class Method:
    name: str
    draw: Draw | None
    """None for the joint normal model, which draws all its columns at once."""
    title: str
    """For the methods paragraph of a report."""
    suits: tuple[str, ...]
    """The kinds of column that it can impute."""
    compatible: bool = False
    """An analysis model's likelihood can weigh its draws."""
    shaped: bool = False
    """A pilot fit chooses its scale, and its predictors' curves."""
    censored: bool = False
    """It takes the missing values to be missing because they lie within their bounds."""
    from_donors: bool = False
    """It copies observed values, so it cannot keep bounds that differ by row."""
    of_counts: bool = False
    in_r: str | None = None
    """Its name in the check against R, if that has it."""
    in_mice: bool = False

    @staticmethod
    def of_user(draw: Draw) -> Method:
        name = getattr(draw, "__name__", "custom")
        return Method(name, draw, name, suits=())
