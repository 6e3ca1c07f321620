"""The result of `impute`: the data once, and m values for each hole."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import Declarations, as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice
from pybridge.files import PathLike
from pybridge.imputation.diagnostics import imputations_needed, r_hat, unmixed_notices
from pybridge.imputation.plan import Plan
from pybridge.imputation.storage.exporting import export_long, long_table
from pybridge.imputation.storage.saving import save
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import pool_scalars
from pybridge.results import Result
from pybridge.text import counted


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Imputations(Result):
    """The data once, and m values for each missing one. Iterate for the completed DataFrames.

    >>> [len(completed) for completed in pb.impute(pb.demo_cohort(), m=2, seed=1)]
    [300, 300]
    """

    table: Table
    m: int
    cells: dict[str, Array]
    """(m, holes) for each imputed column: numbers, or positions among a factor's levels."""
    plan: Plan
    traces: dict[str, Array]
    """(2, m, sweeps): the mean and the SD of each column's imputed values."""
    iterations: int | None
    seed: int | None
    modelled: Table | None = None
    """The table as the chains saw it, with derived cells filled. It is not saved."""
    computed: dict[str, Array] = field(default_factory=dict)
    """(m, rows) for imported columns whose observed cells differ too, such as a centred one."""
    frame: pd.DataFrame = field(init=False)
    """The incomplete data, as they were before any later model cleaned a carried column."""
    declarations: Declarations = field(init=False)

    def __post_init__(self) -> None:
        # Matching copies values, which the audit must not then take for codes.
        audited = as_names([*self.table.declarations.audited, *self.plan.columns])
        object.__setattr__(self, "frame", self.table.frame)
        object.__setattr__(
            self, "declarations", replace(self.table.declarations, audited=tuple(audited))
        )

    def returned_by(self, call: str) -> Self:
        return replace(self, call=call, table=self.table.disclosed())

    @cached_property
    def unmixed(self) -> list[Notice]:
        return unmixed_notices(self.traces, self.plan.learns_from_imputed)

    @cached_property
    def empty(self) -> Array:
        """Marks the rows in which nothing was observed. That a value was censored is something."""
        if self.plan.imported:
            return self.frame.isna().all(axis=1).to_numpy()
        return self.table.empty_rows(self.plan.columns) & (not self.plan.censored)

    def stack(self, name: str, draws: range) -> Array:
        column = self.table[name]
        if name in self.computed:
            values = self.computed[name][draws.start : draws.stop].copy()
        elif name in self.cells:
            values = np.tile(column.values, (len(draws), 1))
        else:
            return column.values[None]
        if name in self.cells:
            values[:, column.missing_rows] = self.cells[name][draws.start : draws.stop]
        return values

    def complete(self, draw: int) -> pd.DataFrame:
        """Completed data set number `draw`, counting from 0, with the rows and columns given."""
        if not isinstance(draw, Integral) or not 0 <= draw < self.m:
            raise DataError(
                f"The imputations are numbered 0 to {self.m - 1}; there is no {draw!r}."
            )
        frame = self.frame.copy(deep=False)
        for name, cells in self.cells.items():
            frame[name] = filled(frame[name], self.table[name], cells[draw])
        for name in self.computed:
            values = self.stack(name, range(draw, draw + 1))[0]
            frame[name] = _as_cells(self.frame[name], self.table[name], values)
        return self.declarations.attached_to(frame)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self.complete, range(self.m))

    def __len__(self) -> int:
        return self.m

    def long(self) -> pd.DataFrame:
        """The data (.imp = 0) above every completion, with .id for the row, for mice::as.mids."""
        return long_table(self, "mice")

    def export(self, path: PathLike, *, style: str | None = None, force: bool = False) -> None:
        """Write the long form as .csv, .tsv, .parquet or .dta, in "mice" or "stata" style.

        `force` replaces a file that is not an earlier export.
        """
        export_long(self, path, style, force)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write one file from which `pb.load` restores everything."""
        save(self, path, force)

    def distribution(self, name: str) -> tuple[list[str] | Array, Array, Array]:
        """Levels or bin edges, and the shares of the observed and the imputed values in each."""
        column = self.table[name]
        cells = self.cells[name]
        groups = [values[~np.isnan(values)] for values in (column.values, cells)]
        if column.kind != "continuous":
            levels = list(column.discreet().levels) or [f"{value:g}" for value in column.support]
            return levels, *(
                np.array([np.mean(g == value) for value in column.support]) for g in groups
            )  # type: ignore[return-value]
        # The range stops short of the extremes, which could point to a patient.
        low, high = np.quantile(groups[0], [0.01, 0.99], method="nearest")
        few = (
            len(column.support) <= 20
            and (column.support == np.rint(column.support)).all()
            and high - low < 40
        )
        edges = np.arange(low - 0.5, high + 1) if few else np.histogram_bin_edges([low, high], 16)
        observed, imputed = (np.histogram(g.clip(low, high), edges)[0] / len(g) for g in groups)
        return edges, observed, imputed

    def text(self) -> str:
        return f"{super().text()}\n\n{self.plan}".rstrip()

    def heading(self) -> str:
        if not self.cells:
            return "Nothing is missing, so every completed data set equals the data"
        how = f", {counted(self.iterations, 'sweep')}, seed {self.seed}" if self.iterations else ""
        return f"{counted(self.m, 'imputation')} of {self.table.rows:,} rows{how}"

    def summary(self) -> dict[str, Any]:
        imputed = sum(cells.shape[1] for cells in self.cells.values())
        return {
            "m": self.m,
            "n": self.table.rows,
            "imputed_cells": imputed,
            "iterations": self.iterations,
            "seed": self.seed,
        }

    def details(self) -> dict[str, Any]:
        return {
            "table": self.tidy(),
            "plan": asdict(self.plan) | {"respected": self.plan.respected},
        }

    def tidy(self) -> pd.DataFrame:
        """Diagnostics by column. fmi, mc_error and m_needed are those of the column's mean.

        For a factor the mean is the share of its commonest level. `outside` is the share of the
        imputed values that lie outside the observed range.
        """
        parts = self.plan.steps_of

        def worst_r_hat(name: str) -> float:
            traces = (self.traces[s.column] for s in parts(name) if s.column in self.traces)
            return np.fmax.reduce(
                [np.nan, *(r_hat(trace, self.plan.learns_from_imputed) for trace in traces)]
            )

        methods = {name: step.method for name in self.cells for step in parts(name)}
        rows = [
            {"column": name, "method": methods.get(name, "-"), "missing": cells.shape[1]}
            | _mean_diagnostics(self.table[name], cells)
            | {"r_hat": worst_r_hat(name)}
            for name, cells in self.cells.items()
        ]
        order = ["observed_mean", "imputed_mean", "outside", "r_hat", "fmi", "mc_error", "m_needed"]
        return pd.DataFrame(rows, columns=["column", "method", "missing", *order])


def _mean_diagnostics(column: Column, cells: Array) -> dict[str, float]:
    seen = column.values[~column.missing]
    present = ~np.isnan(cells)
    if not (seen.size and present.any()):
        return {}
    outside = np.count_nonzero((cells < seen.min()) | (cells > seen.max())) / present.sum()
    if column.levels:
        commonest = np.bincount(seen.astype(np.intp)).argmax()
        seen, cells = seen == commonest, cells == commonest
    centre = seen.mean()
    deviations = np.where(present, cells - centre, 0.0)
    n = len(seen) + present.sum(axis=1)
    means = deviations.sum(axis=1) / n
    variances = ((len(seen) * seen.var() + (deviations**2).sum(axis=1)) / n - means**2) / (n - 1)
    pooled = pool_scalars(means[:, None], variances[:, None], n.mean() - 1)
    fmi = float(np.nan_to_num(pooled.fmi[0], nan=1))
    return {
        "observed_mean": centre,
        "imputed_mean": centre + deviations.sum() / present.sum(),
        "outside": outside,
        "fmi": fmi,
        "mc_error": pooled.mc_error[0],
        "m_needed": imputations_needed(fmi),
    }


def filled(series: pd.Series, column: Column, cells: Array) -> pd.Series:
    """The column's own dtype is kept wherever it can hold the imputed values."""
    seen, first = np.unique(column.values, return_index=True)
    position = np.minimum(np.searchsorted(seen, cells), len(seen) - 1)
    if ((seen[position] == cells) | np.isnan(cells)).all():
        rows = np.arange(len(series))
        rows[column.missing_rows] = first[position]
        return series.take(rows).set_axis(series.index)
    values = column.values.copy()
    values[column.missing_rows] = cells
    return _as_cells(series, column, values)


def _as_cells(series: pd.Series, column: Column, values: Array) -> pd.Series:
    if not column.levels:
        numbers = pd.Series(values, index=series.index)
        if isinstance(series.array, pd.arrays.NumpyExtensionArray):
            return numbers
        with suppress(TypeError, ValueError):  # A nullable dtype refuses what it cannot hold.
            kept = numbers.astype(series.dtype)
            if pd.api.types.is_numeric_dtype(kept) and kept.astype(float).equals(numbers):
                return kept
        return numbers
    codes = np.nan_to_num(values, nan=-1).astype(np.intp)
    factor = pd.Categorical.from_codes(codes, column.spellings, column.kind == "ordinal")
    return pd.Series(factor, index=series.index)
