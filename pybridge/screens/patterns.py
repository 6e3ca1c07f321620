"""pb.patterns: how much is missing, where, and in whom."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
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
_SHOWN = 8  # patterns and differences printed
_SDS = ["complete_sd", "incomplete_sd"]
_COMPARISON = ["variable", "level", "complete", "incomplete", *_SDS, "std_difference"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Patterns(Result):
    """How much is missing. `tidy` gives `variables`, with a row for each column.

    >>> found = pb.patterns(pb.demo_cohort())
    >>> found.n, found.complete_rows, found.monotone
    (300, 210, True)
    """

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
        keys = ("n", "complete_rows", "pattern_count", "monotone")
        return {key: getattr(self, key) for key in keys}

    def details(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("variables", "patterns", "comparison")}

    def shown(self) -> pd.DataFrame:
        return self.variables.drop(columns="label").round({"percent": 1})

    def text(self) -> str:
        if self.complete_rows == self.n:
            return super().text()
        common = self.patterns.head(_SHOWN)[["rows", "missing"]]
        common = common.assign(missing=lacking_words(common["missing"]))
        parts = [super().text(), f"Commonest patterns\n{text_table(common)}"]
        largest = self.comparison["std_difference"].abs().nlargest(_SHOWN).index
        if table := text_table(self.comparison.loc[largest].drop(columns=_SDS)):
            parts.append(f"Largest differences between complete and incomplete rows\n{table}")
        return "\n\n".join(parts)


@recorded
def patterns(
    data: pd.DataFrame, columns: Iterable[str] | None = None, *, exclude: Iterable[str] = ()
) -> Patterns:
    """Missingness by variable and by pattern, as mice::md.pattern, and who the incomplete rows are.

    Columns kept out of models, such as identifiers, are listed but make no row incomplete.

    >>> pb.patterns(pb.demo_cohort()).patterns["missing"].tolist()
    [(), ('delirium',)]
    """
    table = Table(data)
    names, notices = table.choose_some(columns, exclude)
    aside = [name for notice in notices for name in notice.columns if name not in names]
    return describe(table, names, notices, aside)


def describe(
    table: Table, names: list[str], notices: Iterable[Notice] = (), aside: Iterable[str] = ()
) -> Patterns:
    """Columns set `aside` are listed among the variables, and count for nothing else."""
    columns = table.columns(names)
    complete = table.complete_rows(names)
    pattern, masks = group_patterns(np.array([column.missing for column in columns]))
    counts = np.bincount(pattern)
    order = np.lexsort((masks.sum(axis=1), -counts))[:_LISTED]
    lacking = [tuple(compress(names, mask)) for mask in masks[order]]
    commonest = pd.DataFrame({"missing": lacking, "rows": counts[order]})
    nested = masks[:, np.argsort(masks.sum(axis=0))]
    return Patterns(
        n=table.rows,
        complete_rows=int(complete.sum()),
        pattern_count=len(counts),
        monotone=bool((nested[:, :-1] <= nested[:, 1:]).all()),
        variables=_variables(table, {*names, *aside}),
        patterns=commonest.assign(percent=100 * commonest["rows"] / table.rows),
        comparison=compare_groups(columns, complete),
        masks={column.name: column.missing for column in columns},
        notices=tuple(notices),
        **table.origin,
    )


def lacking_words(patterns: Iterable[tuple[str, ...]]) -> list[str]:
    return [", ".join(names) or "(nothing)" for names in patterns]


def _variables(table: Table, names: set[str]) -> pd.DataFrame:
    columns = table.columns(name for name in table.names if name in names)
    rows = [(c.name, c.label, c.kind, (~c.missing).sum(), c.missing.sum()) for c in columns]
    found = pd.DataFrame(rows, columns=["variable", "label", "type", "observed", "missing"])
    return found.assign(percent=100 * found["missing"] / table.rows)


def compare_groups(columns: Iterable[Column], complete: Array) -> pd.DataFrame:
    rows = [row for column in columns for row in _compare(column, complete)]
    table = pd.DataFrame(rows, columns=_COMPARISON)
    return table if rows else table.astype({"std_difference": float})


def _compare(column: Column, complete: Array) -> Iterator[tuple[Any, ...]]:
    groups = [column.values[rows & ~column.missing] for rows in (complete, ~complete)]
    if min(map(len, groups)) < 2:
        return
    if column.kind == "continuous":
        means = np.array([group.mean() for group in groups])
        variances = np.array([group.var(ddof=1) for group in groups])
        yield column.name, "", *means, *np.sqrt(variances), _std_difference(means, variances)
        return
    # A rare level is not named. With two levels, one says it all.
    support = [value for value in column.support if value not in column.rare]
    if column.kind == "binary":
        support = support[-1:]
    for value in support:
        shares = np.array([(group == value).mean() for group in groups])
        difference = _std_difference(shares, shares * (1 - shares))
        yield column.name, column.word(value), *shares, np.nan, np.nan, difference


def _std_difference(means: Array, variances: Array) -> float:
    """(incomplete - complete) / √(mean of the two variances), as in Austin (2009)."""
    gap = means[1] - means[0]
    with np.errstate(divide="ignore"):
        return gap / np.sqrt(variances.mean()) if gap else 0.0
