"""What is to be fitted: a formula, a family, weights, and how the outcome is coded."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice, require_known
from pybridge.formula.events import event_indicator, require_plausible_event, with_event
from pybridge.formula.expression import Expression, Lookup
from pybridge.formula.formula import Formula, parse_formula
from pybridge.models.weights import kind_of_weights
from pybridge.numerics.cox import tied
from pybridge.numerics.families import EXTENDED, FAMILIES, family_name
from pybridge.numerics.linalg import Array

_RANGES = {
    "binomial": (lambda y: (y >= 0) & (y <= 1), "two values, or proportions"),
    "gamma": (lambda y: y > 0, "positive values"),
    "inverse_gaussian": (lambda y: y > 0, "positive values"),
    "poisson": (lambda y: y >= 0, "counts"),
    "quasipoisson": (lambda y: y >= 0, "counts"),
    "negative_binomial": (lambda y: (y >= 0) & (y == np.rint(y)), "counts"),
}


@dataclass(frozen=True)
class Regression:
    formula: Formula
    family: str
    table: Table = field(repr=False)
    """The data as given, from which knots, levels and centres were learnt."""
    weights: Expression | None = None
    weight_kind: str | None = None
    """A key of `weights.KINDS`, for the user's own weights."""
    kind_is_stated: bool = False
    event: float | None = None
    """The outcome's value that counts as 1, for a two-valued outcome."""
    event_statement: str = ""
    """Which value is the event and which is not, unless they are plainly 1 and 0."""
    notices: tuple[Notice, ...] = ()

    @staticmethod
    def parse(
        formula: str | Formula,
        table: Table,
        *,
        family: str | None = None,
        weights: str | None = None,
        offset: str | None = None,
        event: object = None,
    ) -> Regression:
        """With no family: Cox for Surv(), binomial for a two-valued outcome, otherwise gaussian."""
        parsed = parse_formula(formula, table) if not isinstance(formula, Formula) else formula
        if offset is not None:
            parsed = parsed.with_offset(
                Expression.parse(offset, table).require_numbers("an offset")
            )
        regression = Regression._of_outcome(parsed, table, family, event)
        if weights is None:
            return regression
        given = Expression.parse(weights, table).require_numbers("weights")
        y = regression.response(table.observed)[0][0]
        kind = kind_of_weights(given, table, 0 * y if parsed.pair else y, regression.family)
        return replace(regression, weights=given, weight_kind=kind)

    @staticmethod
    def _of_outcome(parsed: Formula, table: Table, family: str | None, event: object) -> Regression:
        outcome = parsed.response[-1]
        observed = outcome.values(table.observed)[0]
        seen = observed[~np.isnan(observed)]
        if not seen.size:
            raise DataError(f"The outcome '{outcome.label}' has no observed values.")
        two_valued = bool(((seen == seen.min()) | (seen == seen.max())).all())
        usual = {"Surv": "cox", "cbind": "binomial"}.get(parsed.pair or "")
        name = family_name(family or usual or ("binomial" if two_valued else "gaussian"))
        require_known(name, [*FAMILIES, *EXTENDED], "family")
        if (usual or name == "cox") and name != usual:
            raise DataError(
                f"The {name} family does not go with the outcome {parsed.outcome_label}."
            )
        if seen.min() == seen.max() and not parsed.pair:
            raise DataError(
                f"The outcome '{outcome.label}' has only one value, so there is nothing to model."
            )
        regression = Regression(parsed, name, table)
        proportions = (
            not outcome.levels
            and seen.min() >= 0
            and seen.max() <= 1
            and not np.isin(seen, (0, 1)).all()
        )
        coded = name == "cox" or (
            two_valued
            and not parsed.pair
            and ((name == "binomial" and not proportions) or outcome.levels)
        )
        if name == "cox" and event is None:
            require_plausible_event(outcome, observed)
        if coded and name not in EXTENDED:
            indicator, value, notices = event_indicator(outcome, observed, event)
            if name == "cox" and not np.nansum(indicator):
                raise DataError(f"'{outcome.label}' has no events, so there is nothing to model.")
            statement = notices[0].fact if notices else ""
            return replace(
                regression, event=value, event_statement=statement, notices=tuple(notices)
            )
        if event is not None:
            raise DataError(
                f"'{outcome.label}' is not modelled as two-valued, so it has no event to choose."
            )
        if outcome.levels and name not in ("ordinal", "multinomial"):
            raise DataError(
                f"The outcome '{outcome.label}' has {len(outcome.levels)} levels. Make it "
                "two-valued, or fit it with the family ordinal or multinomial."
            )
        if name in _RANGES and not parsed.pair and not _RANGES[name][0](seen).all():
            raise DataError(
                f"The {name} family needs {_RANGES[name][1]}, but '{outcome.label}' runs from "
                f"{seen.min():g} to {seen.max():g}."
            )
        return regression

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys([*self.formula.columns, *(self.weights.columns if self.weights else ())])
        )

    @property
    def event_word(self) -> str | None:
        if self.event is None:
            return None
        levels = self.formula.response[-1].levels
        return levels[int(self.event)] if levels else spell(self.event)

    @property
    def for_imputation(self) -> Formula:
        """The formula, with the event of a survival outcome in it."""
        return with_event(self.formula, self.table, self.event_word)

    @property
    def bounds_outcome(self) -> bool:
        """Not so for a responder, as in I(score < 8): that is defined for any score."""
        responder = self.event is not None and not self.formula.pair
        return self.family != "gaussian" and not responder

    @property
    def robust(self) -> str | None:
        """The sandwich that its weights call for."""
        return "HC0" if self.weight_kind == "sampling" else None

    def response(self, lookup: Lookup) -> tuple[Array, Array | None, Array | None]:
        """y as the family wants it; the number of trials behind a proportion; a survival time."""
        parts = [part.values(lookup) for part in self.formula.response]
        if self.formula.pair == "cbind":
            trials = parts[0] + parts[1]
            return np.divide(parts[0], trials, out=0 * trials, where=trials != 0), trials, None
        y = parts[-1] if self.event is None else (parts[-1] == self.event) + 0 * parts[-1]
        return (y + 0 * parts[0], None, tied(parts[0])) if self.formula.pair else (y, None, None)

    def require_in_range(self, y: Array) -> None:
        if (
            self.family in _RANGES
            and self.event is None
            and not (_RANGES[self.family][0](y) | np.isnan(y)).all()
        ):
            raise DataError(
                f"The {self.family} family needs {_RANGES[self.family][1]}, which "
                f"'{self.formula.outcome_label}' does not always have. If it was imputed, use "
                "the default method, or bounds."
            )
