"""The record of how each column is imputed. It is printed, reported and saved."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from textwrap import fill

import pandas as pd

from pybridge.formula.formula import Term, labels_of
from pybridge.imputation.methods import METHODS
from pybridge.text import listed

DERIVED = "derived"  # in place of a method's name


class Omission(StrEnum):
    """Why a column does not predict another. Files store the name; the words may change."""

    NOT_LISTED = "not in your list"
    UNCORRELATED = "correlation below 0.1"
    NOT_STRONGEST = "not among the 25 most correlated"
    CROWDED = "too many predictors for the rows observed"
    WEAK = "one of many auxiliaries, and predicts neither it nor its being missing"
    ECHO = "missing with it, and nearly a function of it"
    LINKED = "a condition links them"
    DERIVED = "derived from it"
    BANDED = "imputed within its bands"
    CONDITIONAL = "applies depending on it"
    HAZARD = "the hazard stands in for it"


@dataclass(frozen=True)
class ColumnPlan:
    column: str
    method: str
    predictors: tuple[str, ...] = ()
    left_out: dict[str, Omission] = field(default_factory=dict)
    detail: str = ""
    """The fields below and the regression's shape, in words."""
    compatible: bool = False
    """The analysis model's likelihood weighs its draws."""
    restricted: bool = False
    """It has bounds or a condition."""
    parts: tuple[str, ...] = ()
    """The columns from which a derived one follows."""
    definition: str = ""
    """The user's expression for a derived column."""
    in_analysis: bool = False
    """That expression is in a term of the analysis that the imputations allow for."""
    repeats: str | None = None
    """In long data, the column of which this is one visit."""

    @property
    def title(self) -> str:
        """The method, in words."""
        if self.method == DERIVED:
            return "calculation from other variables"
        return METHODS[self.method].title if self.method in METHODS else self.method

    def omissions(self) -> str:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        return "; ".join(f"{listed(names, quote='')} ({why})" for why, names in by_reason.items())


@dataclass(frozen=True, repr=False)
class Plan:
    steps: tuple[ColumnPlan, ...]
    columns: tuple[str, ...]
    """Every column that the model knows, complete ones included."""
    unused: dict[str, str] = field(default_factory=dict)
    by: tuple[str, ...] = ()
    formula: str | None = None
    terms: tuple[tuple[str, ...], ...] = ()
    """The nonlinear terms and offsets that the imputations allow for, each as its variables."""
    survival: str | None = None
    """The survival outcome whose hazard is a predictor."""
    imported: bool = False
    """Made by another program, so the model is not known."""
    subject: str | None = None
    """For long data, the column of subjects. Each visit's value then has its own step."""
    time: str | None = None
    by_visit: tuple[str, ...] = ()
    """For long data, the columns that only tell the visit."""
    model: str | None = None
    """The kind of analysis model that the imputations allow for: linear, logistic, count or Cox."""

    @property
    def respected(self) -> tuple[str, ...]:
        """The survival outcome and the terms, in words."""
        return (*filter(None, [self.survival]), *map(":".join, self.terms))

    @property
    def censored(self) -> bool:
        return any(METHODS[s.method].censored for s in self.steps if s.method in METHODS)

    @property
    def compatible(self) -> bool:
        return any(step.compatible for step in self.steps)

    @property
    def learns_from_imputed(self) -> bool:
        """Whether some column's model is fitted to its own imputations too."""
        return self.censored or self.compatible

    @property
    def bands(self) -> set[str]:
        """The groupings that were read from an imputed measurement, with no model of their own."""
        left_out = (pair for step in self.steps for pair in step.left_out.items())
        following = {name for name, why in left_out if why is Omission.DERIVED}
        found = (step for step in self.steps if step.column in following and not step.definition)
        return {step.repeats or step.column for step in found}

    def steps_of(self, name: str) -> list[ColumnPlan]:
        """In long data, a column has a step for each visit."""
        return [step for step in self.steps if name in (step.column, step.repeats)]

    def allows_for(self, term: Term) -> bool:
        """It was respected, or separate models for each group or visit make it linear."""
        if set(labels_of(term)) in map(set, self.terms):
            return True
        rest = [v for v in term if not set(v.columns) <= {*self.by, *self.by_visit}]
        return len(rest) <= 1 and all(variable.is_column for variable in rest)

    def tidy(self) -> pd.DataFrame:
        rows = [
            (s.column, s.method, s.detail, ", ".join(s.predictors), s.omissions())
            for s in self.steps
        ]
        return pd.DataFrame(rows, columns=["column", "method", "detail", "predictors", "left_out"])

    def __repr__(self) -> str:
        lines = [f"Imputed separately within {listed(self.by)}."] if self.by else []
        if self.compatible:
            lines.append(f"The analysis model is {self.model}: {self.formula}")
        if self.respected:
            lines.append(f"Allows for {listed(self.respected, quote='')}.")
        for step in self.steps:
            lines.append(f"{step.column}: {', '.join(filter(None, [step.method, step.detail]))}")
            parts = {"from": ", ".join(step.predictors), "not from": step.omissions()}
            lines += [
                fill(f"{label} {text}", 100, initial_indent="  ", subsequent_indent="    ")
                for label, text in parts.items()
                if text
            ]
        lines += [f"{name}: not used ({reason})" for name, reason in self.unused.items()]
        return "\n".join(lines)
