"""pb.patterns: how much is missing, where, and in whom."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.errors import Notice
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import group_patterns
from pybridge.results import Result, recorded
from pybridge.text import counted, text_table

_LISTED = 1000  # patterns kept by name
_COMPARISON = [
    "variable",
    "level",
    "complete",
    "incomplete",
    "complete_sd",
    "incomplete_sd",
    "std_difference",
]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Patterns(Result):
    n: int
    complete_rows: int
    pattern_count: int
    monotone: bool
    variables: pd.DataFrame
    patterns: pd.DataFrame
    """The commonest 1,000 at most, with the columns that each lacks."""
    comparison: pd.DataFrame
    """Complete against incomplete rows: means or shares, and their standardized difference."""
    masks: dict[str, Array]
    """Where each modelled column is missing."""

    def heading(self) -> str:
        if self.complete_rows == self.n:
            return f"Nothing is missing in {self.n:,} rows"
        shape = "monotone" if self.monotone else "not monotone"
        share = self.complete_rows / self.n
        return (
            f"{self.complete_rows:,} of {self.n:,} rows ({share:.1%}) are complete; "
            f"{counted(self.pattern_count, 'pattern')}, {shape}"
        )

    def tidy(self) -> pd.DataFrame:
        return self.variables.copy()

    def summary(self) -> dict[str, Any]:
        return {
            key: getattr(self, key) for key in ("n", "complete_rows", "pattern_count", "monotone")
        }

    def details(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("variables", "patterns", "comparison")}

    def shown(self) -> pd.DataFrame:
        return self.variables.drop(columns="label").round({"percent": 1})

    def text(self) -> str:
        if self.complete_rows == self.n:
            return super().text()
        common = self.patterns.head(8).assign(
            missing=lambda t: t["missing"].map(", ".join).replace("", "(nothing)")
        )
        largest = self.comparison.loc[self.comparison["std_difference"].abs().nlargest(8).index]
        parts = {
            "Commonest patterns": common[["rows", "missing"]],
            "Largest differences between complete and incomplete rows": largest.drop(
                columns=["complete_sd", "incomplete_sd"]
            ),
        }
        return "\n\n".join(
            [super().text(), *(f"{title}\n{text_table(t)}" for title, t in parts.items() if len(t))]
        )


@recorded
def patterns(
    data: pd.DataFrame, columns: Iterable[str] | None = None, *, exclude: Iterable[str] = ()
) -> Patterns:
    """Missingness by variable and by pattern, as mice::md.pattern, and who the incomplete rows are.

    Columns kept out of models, such as identifiers, are listed but make no row incomplete.
    """
    table = Table(data)
    names, notices = table.choose_some(columns, exclude)
    aside = [name for notice in notices for name in notice.columns if name not in names]
    return describe(table, names, notices, aside)


def describe(
    table: Table, names: list[str], notices: Iterable[Notice] = (), aside: Iterable[str] = ()
) -> Patterns:
    columns = table.columns(names)
    pattern, masks = group_patterns(np.array([column.missing for column in columns]))
    counts, complete = np.bincount(pattern), table.complete_rows(names)
    order = np.lexsort((masks.sum(axis=1), -counts))[:_LISTED]
    nested = masks[:, np.argsort(masks.sum(axis=0))]
    shown = {*names, *aside}
    variables = [
        (
            c.name,
            c.label,
            c.kind,
            table.rows - len(c.missing_rows),
            len(c.missing_rows),
            100 * len(c.missing_rows) / table.rows,
        )
        for c in table.columns(name for name in table.names if name in shown)
    ]
    return Patterns(
        n=table.rows,
        complete_rows=int(complete.sum()),
        pattern_count=len(counts),
        monotone=bool((nested[:, :-1] <= nested[:, 1:]).all()),
        variables=pd.DataFrame(
            variables, columns=["variable", "label", "type", "observed", "missing", "percent"]
        ),
        patterns=pd.DataFrame(
            {
                "missing": [tuple(names[j] for j in np.flatnonzero(mask)) for mask in masks[order]],
                "rows": counts[order],
                "percent": 100 * counts[order] / table.rows,
            }
        ),
        comparison=compare_groups(columns, complete),
        masks={column.name: column.missing for column in columns},
        notices=tuple(notices),
        **table.origin,
    )


def compare_groups(columns: Iterable[Column], complete: Array) -> pd.DataFrame:
    rows = [row for column in columns for row in _compare(column, complete)]
    table = pd.DataFrame(rows, columns=_COMPARISON)
    return table if rows else table.astype({"std_difference": float})


def _compare(column: Column, complete: Array) -> Iterator[tuple[Any, ...]]:
    """(incomplete - complete) / √(mean of the two variances), as in Austin (2009)."""
    groups = [column.values[rows & ~column.missing] for rows in (complete, ~complete)]
    if min(map(len, groups)) < 2:
        return
    if column.kind == "continuous":
        cases = [("", [g.mean() for g in groups], [g.var(ddof=1) for g in groups])]
    else:
        # A rare level is not named. With two levels, one says it all.
        support = [value for value in column.support if value not in column.rare]
        support = support[-1:] if column.kind == "binary" else support
        shares = {value: [(g == value).mean() for g in groups] for value in support}
        cases = [
            (
                column.word(value),
                both,
                [p * (1 - p) for p in both],
            )
            for value, both in shares.items()
        ]
    for level, means, variances in cases:
        spread, gap = np.sqrt(np.mean(variances)), means[1] - means[0]
        deviations = np.sqrt(variances) if column.kind == "continuous" else [np.nan] * 2
        yield (
            column.name,
            level,
            *means,
            *deviations,
            gap / spread if spread else np.copysign(np.inf, gap) if gap else 0.0,
        )
