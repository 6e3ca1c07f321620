"""The record of how each column is imputed. It is printed, reported and saved."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from textwrap import fill

import pandas as pd

from pybridge.formula.formula import Term
from pybridge.text import listed

COMPUTED = "computed as "  # opens the detail of a column that the user derived
ECHO = "missing with it, and nearly a function of it"  # why a predictor is left out
COMPATIBLE_DETAIL = "compatible with the analysis model"


@dataclass(frozen=True)
class ColumnPlan:
    column: str
    method: str
    predictors: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns of the model that do not predict this one, and why."""
    detail: str = ""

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
    respected: tuple[str, ...] = ()
    """The nonlinear terms, or the survival outcome, that the imputations allow for."""
    imported: bool = False
    """Made by another program, so the model is not known."""
    subject: str | None = None
    """For long data, the column of subjects. Each visit's value then has its own step."""
    by_visit: tuple[str, ...] = ()
    """For long data, the columns that only tell the visit."""
    model: str | None = None
    """The kind of analysis model that the imputations allow for: linear, logistic, count or Cox."""

    @property
    def censored(self) -> bool:
        return any(step.method == "tobit" for step in self.steps)

    @property
    def compatible(self) -> bool:
        return bool(self.model) and any(COMPATIBLE_DETAIL in step.detail for step in self.steps)

    @property
    def learns_from_imputed(self) -> bool:
        """Whether some column's model is fitted to its own imputations too."""
        return self.censored or any(COMPATIBLE_DETAIL in step.detail for step in self.steps)

    def steps_of(self, name: str) -> list[ColumnPlan]:
        """In long data, a column has a step for each visit."""
        prefix = (f"{name} at ",) if self.subject else ()
        return [s for s in self.steps if s.column == name or s.column.startswith(prefix)]

    def spans(self, term: Term) -> bool:
        """Whether separate models for each group or visit make the term linear."""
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
