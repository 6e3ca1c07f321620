"""pb.mcar_test: Little's test that values are missing completely at random."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import Notice
from pybridge.numerics.linalg import Array
from pybridge.numerics.little import distances, resampled_p, variance_ratio
from pybridge.parallel import one_blas_thread
from pybridge.relations.normal_model import NormalModel, fit_normal
from pybridge.results import Result, recorded
from pybridge.screens.patterns import lacking_words
from pybridge.text import counted, number, p_text

_LISTED = 100  # patterns kept by name
_MISLEADING = 0.12  # with the statistic's variance this far off, a 5% test leaves 4% to 6%
_SHOWN = 8
_FEWEST_SPARSE = 5  # patterns of one or two rows, for a notice
# Beyond these p-values, any reference distribution gives the same verdict.
_SURELY_SMALL = 1e-6
_SURELY_LARGE = 0.25
_RESAMPLED_CELLS = 100_000  # in the data, at most
_RESAMPLING_BUDGET = 20_000_000  # cells in all the resamples
_RESAMPLES = 999
_CHI_SQUARE = "chi-square"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class McarTest(Result):
    """Little's test. `tidy` gives the patterns that contribute most to it.

    >>> pb.mcar_test(pb.demo_cohort(), ["delirium", "apache"]).verdict()
    'There is evidence against missing completely at random (MCAR).'
    """

    statistic: float
    df: int
    p_value: float | None
    """None when there is nothing to test."""
    p_method: str
    """chi-square or, where that would mislead, resampling; on large data, rescaled chi-square."""
    resamples: int
    patterns: int
    n: int
    columns: tuple[str, ...]
    contributions: pd.DataFrame
    """The 100 patterns, at most, that add most to the statistic beyond their share of the df."""
    model: NormalModel

    @property
    def chi_square_p(self) -> float | None:
        """The p-value that naniar gives."""
        return float(chdtrc(self.df, self.statistic)) if self.df else None

    @property
    def p_words(self) -> str:
        method = "" if self.p_method == _CHI_SQUARE else f" by {self.p_method}"
        return p_text(self.p_value, "p") + method

    def verdict(self, alpha: float = 0.05) -> str:
        if self.patterns == 1:
            return "Nothing is missing, so there is nothing to test."
        if self.p_value is None:
            return "No column is observed in two patterns, so there is nothing to test."
        if self.p_value > alpha:
            return (
                "There is no evidence against missing completely at random (MCAR); the test "
                "cannot prove it."
            )
        return "There is evidence against missing completely at random (MCAR)."

    def heading(self) -> str:
        if self.p_value is None:
            return f"Little's test: {self.verdict()}"
        return (
            f"Little's test: chi-square {number(self.statistic, 5)} on {self.df:,} df, "
            f"{self.p_words} "
            f"({self.n:,} rows, {counted(self.patterns, 'pattern')})\n{self.verdict()}"
        )

    def tidy(self) -> pd.DataFrame:
        return self.contributions.copy()

    def shown(self) -> pd.DataFrame:
        top = self.contributions.head(0 if self.p_value is None else _SHOWN)
        return top.assign(missing=lacking_words(top["missing"]))

    def summary(self) -> dict[str, Any]:
        test = ("statistic", "df", "p_value", "p_method", "chi_square_p", "resamples")
        return {key: getattr(self, key) for key in (*test, "patterns", "n")}

    def details(self) -> dict[str, Any]:
        return {"columns": self.columns, "contributions": self.contributions}


@recorded
def mcar_test(
    data: pd.DataFrame, columns: Iterable[str] | None = None, *, exclude: Iterable[str] = ()
) -> McarTest:
    """Little (1988): d² = Σ n_j (ȳ_j - μ_j)' Σ_j⁻¹ (ȳ_j - μ_j) over patterns, with μ and Σ from EM.

    As naniar::mcar_test, except that factors enter as indicators rather than level codes, EM runs
    to convergence, and there is no limit of 31 columns. Where small patterns or heavy tails would
    make the chi-square p-value mislead, it comes from resampling instead.

    >>> test = pb.mcar_test(pb.demo_cohort(), ["delirium", "apache"])
    >>> test.df, test.p_value < 0.05
    (1, True)
    """
    table = Table(data)
    StudyDesign(table).require_independent()
    return little_test(table, columns, exclude)


def little_test(
    table: Table, columns: Iterable[str] | None, exclude: Iterable[str] = ()
) -> McarTest:
    with one_blas_thread():
        model = fit_normal(table, columns, exclude)
        data = model.data
        theta = np.vstack([model.moments.mean, model.moments.covariance])[None]
        distance, by_row = (part[0] for part in distances(data, data.observed[None], theta))
        observed = data.terms - data.masks.sum(axis=1)
        df = int(observed.sum()) - data.terms
        statistic = float(distance.sum()) if df else 0.0
        p, method, resamples = _p_value(model, by_row, statistic, df)
    order = np.argsort(observed - distance, kind="stable")[:_LISTED]
    contributions = {
        "rows": data.counts[order],
        "observed": observed[order],
        "contribution": distance[order],
        "missing": [
            tuple(model.columns[j] for j in np.unique(model.owner[mask]))
            for mask in data.masks[order]
        ],
    }
    return McarTest(
        statistic=statistic,
        df=df,
        p_value=p,
        p_method=method,
        resamples=resamples,
        patterns=len(observed),
        n=data.rows,
        columns=tuple(model.columns),
        contributions=pd.DataFrame(contributions),
        model=model,
        notices=(*model.notices, *_sparse_patterns(data.counts)),
        **table.origin,
    )


def _p_value(
    model: NormalModel, by_row: Array, statistic: float, df: int
) -> tuple[float | None, str, int]:
    """The p-value, its method, and any resamples. Chi-square stands unless it could mislead."""
    if not df:
        return None, _CHI_SQUARE, 0
    data = model.data
    usual = float(chdtrc(df, statistic))
    ratio = variance_ratio(data, by_row, df)
    rescaled = float(chdtrc(df / ratio, statistic / ratio))
    settled = min(usual, rescaled) > _SURELY_LARGE or max(usual, rescaled) < _SURELY_SMALL
    if abs(ratio - 1) < _MISLEADING or settled:
        return usual, _CHI_SQUARE, 0
    cells = data.terms * data.rows
    if cells > _RESAMPLED_CELLS:
        return rescaled, "rescaled chi-square", 0
    most = min(_RESAMPLES, _RESAMPLING_BUDGET // cells)
    p, count = resampled_p(data, model.moments, by_row, statistic, most)
    return p, "resampling", count


def _sparse_patterns(counts: Array) -> Iterator[Notice]:
    small = int((counts <= 2).sum())
    if small >= max(_FEWEST_SPARSE, len(counts) / 2):
        fact = (
            f"{small:,} of {len(counts):,} patterns have only 1 or 2 rows, so Little's test has "
            "little power."
        )
        yield Notice("sparse_patterns", fact, "Fewer columns give a sharper test.")
