"""pb.validate: a fitted model's performance on another data set, which may be incomplete."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import as_names
from pybridge.data.recoding import coded_like
from pybridge.data.table import Source, Table
from pybridge.errors import DataError, Notice, distinct, require_whole
from pybridge.imputation.impute import impute_table
from pybridge.models.fit import Fit
from pybridge.models.performance import (
    calibration_curve,
    calibration_groups,
    carried_to,
    checkable,
    linear_predictor,
    measure,
)
from pybridge.models.sample import Sample
from pybridge.numerics.families import COX
from pybridge.numerics.linalg import Array
from pybridge.numerics.performance import performance
from pybridge.numerics.rubin import pool_moments
from pybridge.numerics.tails import critical_t
from pybridge.parallel import open_workers, settle_seed
from pybridge.results import Result, recorded
from pybridge.text import counted, listed

if TYPE_CHECKING:
    from pybridge.study.result import Study

_ENOUGH = 100  # observed outcomes
_RANGES = dict.fromkeys(("auc", "concordance", "brier"), (0.0, 1.0)) | {
    "r_squared": (-np.inf, 1.0),
    "rmse": (0.0, np.inf),
}
_RESAMPLES, _FEWEST, _RESAMPLED_ROWS = 200, 30, 10_000_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExternalValidation(Result):
    fit: Fit
    sample: Sample
    measures: pd.DataFrame
    calibration: pd.DataFrame
    observed: int
    """Rows whose outcome was not imputed."""
    seed: int

    def notices_as_part(self) -> tuple[Notice, ...]:
        return self.noted_as("External data")

    def heading(self) -> str:
        m = self.sample.source.m
        return f"External validation of {self.fit.formula} on {len(self.sample.rows):,} rows" + (
            f" ({self.observed:,} with an observed outcome), imputed {m} times on their own, "
            f"seed {self.seed}"
        ) * (m > 1)

    def tidy(self) -> pd.DataFrame:
        return self.measures.copy()

    def summary(self) -> dict[str, Any]:
        sizes = {"n": len(self.sample.rows), "observed": self.observed, "m": self.sample.source.m}
        return {"formula": self.fit.formula, **sizes, "seed": self.seed}

    def details(self) -> dict[str, Any]:
        return {"table": self.measures, "calibration": self.calibration}


@recorded
def validate(
    model: Fit | Study,
    data: pd.DataFrame,
    *,
    auxiliary: Iterable[str] = (),
    m: int = 20,
    seed: int | None = None,
    workers: int | None = None,
) -> ExternalValidation:
    """Apply a fit's coefficients, or a study's final model, unchanged to other data.

    Missing values there are imputed from those data alone: from the model's columns and any
    `auxiliary` ones. Intervals combine a bootstrap of the rows with Rubin's rules.
    """
    fit = model if isinstance(model, Fit) else getattr(getattr(model, "final", None), "fit", None)
    if fit is None:
        raise DataError(f"validate takes a fit or a study, not a {type(model).__name__}.")
    require_whole(m, "m", 2)
    own, seed = checkable(fit), settle_seed(seed)
    regression = own.regression
    table, notices = recoded(data, own.table, regression.columns)
    y, _, time = regression.response(table.observed)
    answered = y[~np.isnan(y)]
    if not (answered.any() if time is not None else np.ptp(answered)):
        raise DataError(
            "The external data have only one outcome, so there is nothing to validate on."
        )
    if len(answered) < max(_ENOUGH, table.rows / 2):
        fact = (
            f"With only {counted(len(answered), 'observed outcome')}, these figures are imprecise."
        )
        notices.append(Notice("few_outcomes", fact))
    with open_workers(workers) as pool:
        source: Source = table
        if not table.complete_rows(regression.columns).all():
            options = regression.imputation_options([*regression.columns, *as_names(auxiliary)])
            source = imputed = impute_table(table, options, m, None, seed, pool)
            notices += imputed.notices
        sample = carried_to(fit, source)
        unknown = np.isnan(fit.estimates[0]) & ~own.problem(range(1)).x[0].any(axis=1)
        if (met := unknown & sample.problem(range(1)).x[0].any(axis=1)).any():
            raise DataError(
                f"The model has no estimate for {listed(np.array(fit.terms)[met])}, which the "
                "external data have. Leave those rows out."
            )
        each = measure(fit, sample)
        values = np.array(list(each.values())).T
        spread = values.var(axis=0, ddof=min(1, source.m - 1))
        within = _sampling_variance(fit, sample, values, np.random.default_rng(seed))
        apparent = [figures.mean() for figures in measure(fit, own).values()]
        problems = (sample.problem(range(i, i + 1)) for i in range(source.m))
        timed = regression.family is COX
        groups = [calibration_groups(p, linear_predictor(fit, p)[0]) for p in problems if not timed]
    pooled = pool_moments(values.mean(axis=0), within, spread, source.m, np.inf)
    margin = critical_t(pooled.df) * pooled.std_error
    figures = {"measure": list(each), "apparent": apparent, "external": pooled.estimate}
    low, high = np.array([_RANGES.get(name, (-np.inf, np.inf)) for name in each]).T
    ends = {
        "conf_low": np.maximum(pooled.estimate - margin, low),
        "conf_high": np.minimum(pooled.estimate + margin, high),
    }
    return ExternalValidation(
        fit=fit,
        sample=sample,
        measures=pd.DataFrame(figures | ends),
        calibration=calibration_curve(groups) if groups else pd.DataFrame(),
        observed=len(answered),
        seed=seed,
        notices=distinct(notices, sample.notices * (len(sample.rows) < table.rows)),
        source=table.declarations.source,
        labels=fit.labels,
        original=table.original,
        reading=table.origin["reading"],
    )


def recoded(data: pd.DataFrame, model: Table, names: list[str]) -> tuple[Table, list[Notice]]:
    """The new data under the old types, if they seem to be coded alike."""
    if absent := [name for name in names if name not in Table(data).names]:
        raise DataError(f"The external data lack {listed(absent)}.")
    table = coded_like(data, model, names)
    pairs = list(zip(table.columns(names), model.columns(names), strict=True))
    notices = [notice for new, old in pairs for notice in _compare(new, old)]
    table = table.with_columns(new.rechecked() for new, _ in pairs)
    return table, [*table.notices(names), *notices]


def _compare(new: Column, old: Column) -> list[Notice]:
    if new.missing.all():
        raise DataError(f"'{new.name}' is empty in the external data.")
    if old.kind == "binary" and not np.isin(new.support, old.support).all():
        raise DataError(
            f"'{new.name}' is {listed(map(old.word, old.support))} in the model's data, but has "
            "other values in the external data. Code them alike."
        )
    if old.kind != "continuous":
        return []
    centres = [np.nanmedian(column.values) for column in (new, old)]
    spreads = np.array([np.nanstd(column.values) for column in (new, old)])
    fact = (
        f"The median of '{new.name}' is {centres[0]:.3g} in the external data, and "
        f"{centres[1]:.3g} in the model's."
    )
    far = abs(centres[0] - centres[1]) > 3 * spreads.min() > 0
    return [Notice("unit_differs", fact, "Check the units.", (new.name,))] * bool(far)


def _sampling_variance(
    fit: Fit, sample: Sample, values: Array, random: np.random.Generator
) -> Array:
    """Each resample is of one imputation's rows, taken in turn."""
    count = int(np.clip(_RESAMPLED_ROWS // len(sample.rows), _FEWEST, _RESAMPLES))
    gaps, m = [], sample.source.m
    for draw in range(m):
        problem = sample.problem(range(draw, draw + 1))
        problem = replace(problem, x=linear_predictor(fit, problem)[:, None])
        for _ in range(draw, count, m):
            rows = problem.y.shape[1]
            again = problem.take(random.integers(0, rows, (rows,)))
            gaps.append(np.ravel(list(performance(again, again.x[:, 0]).values())) - values[draw])
    return (pd.DataFrame(gaps) ** 2).mean().to_numpy()
