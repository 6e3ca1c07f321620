"""pb.validate: a fitted model's performance on another data set, which may be incomplete."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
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
_FAR = 3  # SDs between two medians, at which the units are in doubt
_LOWEST = {"auc": 0.0, "concordance": 0.0, "brier": 0.0, "rmse": 0.0}
_HIGHEST = {"auc": 1.0, "concordance": 1.0, "brier": 1.0, "r_squared": 1.0}
_RESAMPLES = 30, 200  # fewest and most
_RESAMPLED_ROWS = 10_000_000  # in all of them


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExternalValidation(Result):
    """A model's performance in its own data (apparent) and in others (external).

    >>> fit = pb.fit("apache ~ male", pb.demo_cohort())
    >>> list(pb.validate(fit, pb.demo_cohort(1, complete=True), seed=1).tidy())
    ['measure', 'apparent', 'external', 'conf_low', 'conf_high']
    """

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
        heading = f"External validation of {self.fit.formula} on {len(self.sample.rows):,} rows"
        if not self.sample.pooled:
            return heading
        return (
            f"{heading} ({self.observed:,} with an observed outcome), imputed "
            f"{self.sample.source.m} times on their own, seed {self.seed}"
        )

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

    >>> fit = pb.fit("apache ~ male", pb.demo_cohort())
    >>> pb.validate(fit, pb.demo_cohort(1), seed=1).observed
    300
    """
    fit = model if isinstance(model, Fit) else getattr(getattr(model, "final", None), "fit", None)
    if fit is None:
        raise DataError(f"validate takes a fit or a study, not a {type(model).__name__}.")
    require_whole(m, "m", 2)
    seed = settle_seed(seed)
    regression = checkable(fit).regression
    table, notices = _recoded(data, fit.sample.table, regression.columns)
    y = regression.response(table.observed)[0]
    answered = y[~np.isnan(y)]
    if not (answered.any() if regression.family is COX else np.ptp(answered)):
        raise DataError(
            "The external data have only one outcome, so there is nothing to validate on."
        )
    if len(answered) < max(_ENOUGH, table.rows / 2):
        count = counted(len(answered), "observed outcome")
        notices.append(Notice("few_outcomes", f"With only {count}, these figures are imprecise."))
    with open_workers(workers) as pool:
        source: Source = table
        if not table.complete_rows(regression.columns).all():
            options = regression.imputation_options([*regression.columns, *as_names(auxiliary)])
            source = imputed = impute_table(table, options, m, None, seed, pool)
            notices += imputed.notices
        sample = carried_to(fit, source)
        _require_estimates(fit, sample)
        if len(sample.rows) < table.rows:
            notices += sample.notices
        origin: dict[str, Any] = table.origin | {"labels": fit.labels}
        return ExternalValidation(
            fit=fit,
            sample=sample,
            measures=_measures(fit, sample, np.random.default_rng(seed)),
            calibration=pd.DataFrame() if regression.family is COX else _calibration(fit, sample),
            observed=len(answered),
            seed=seed,
            notices=distinct(notices),
            **origin,
        )


def _require_estimates(fit: Fit, sample: Sample) -> None:
    """A level that the model never met has no coefficient."""
    met, needed = (each.problem(range(1)).x[0].any(axis=1) for each in (fit.sample, sample))
    if unknown := list(compress(fit.terms, needed & ~met & ~fit.estimable)):
        raise DataError(
            f"The model has no estimate for {listed(unknown)}, which the external data have. "
            "Leave those rows out."
        )


def _measures(fit: Fit, sample: Sample, random: np.random.Generator) -> pd.DataFrame:
    each = measure(fit, sample)
    values = np.array(list(each.values())).T  # (m, measures)
    between = values.var(axis=0, ddof=1 if sample.pooled else 0)
    within = _sampling_variance(fit, sample, values, random)
    pooled = pool_moments(values.mean(axis=0), within, between, len(values), np.inf)
    margin = critical_t(pooled.df) * pooled.std_error
    figures = {
        "measure": list(each),
        "apparent": [own.mean() for own in measure(fit, fit.sample).values()],
        "external": pooled.estimate,
        "conf_low": np.maximum(pooled.estimate - margin, [_LOWEST.get(n, -np.inf) for n in each]),
        "conf_high": np.minimum(pooled.estimate + margin, [_HIGHEST.get(n, np.inf) for n in each]),
    }
    return pd.DataFrame(figures)


def _calibration(fit: Fit, sample: Sample) -> pd.DataFrame:
    problems = (sample.problem(range(i, i + 1)) for i in range(sample.source.m))
    return calibration_curve([calibration_groups(p, linear_predictor(fit, p)[0]) for p in problems])


def _recoded(data: pd.DataFrame, model: Table, names: list[str]) -> tuple[Table, list[Notice]]:
    """The new data under the old types, if they seem to be coded alike."""
    if absent := [name for name in names if name not in Table(data).names]:
        raise DataError(f"The external data lack {listed(absent)}.")
    table = coded_like(data, model, names)
    pairs = list(zip(table.columns(names), model.columns(names), strict=True))
    notices = [notice for new, old in pairs for notice in _compare(new, old)]
    table = table.with_columns(new.rechecked() for new, _ in pairs)
    return table, [*table.notices(names), *notices]


def _compare(new: Column, old: Column) -> Iterator[Notice]:
    if new.missing.all():
        raise DataError(f"'{new.name}' is empty in the external data.")
    if old.kind == "binary" and not np.isin(new.support, old.support).all():
        raise DataError(
            f"'{new.name}' is {listed(map(old.word, old.support))} in the model's data, but has "
            "other values in the external data. Code them alike."
        )
    if old.kind != "continuous":
        return
    theirs, ours = (np.nanmedian(column.values) for column in (new, old))
    if abs(theirs - ours) > _FAR * min(np.nanstd(new.values), np.nanstd(old.values)) > 0:
        fact = (
            f"The median of '{new.name}' is {theirs:.3g} in the external data, and {ours:.3g} in "
            "the model's."
        )
        yield Notice("unit_differs", fact, "Check the units.", (new.name,))


def _sampling_variance(
    fit: Fit, sample: Sample, values: Array, random: np.random.Generator
) -> Array:
    """Each resample is of one imputation's rows, taken in turn."""
    count = int(np.clip(_RESAMPLED_ROWS // len(sample.rows), *_RESAMPLES))
    m = sample.source.m
    gaps = []
    for draw in range(m):
        problem = sample.problem(range(draw, draw + 1))
        problem = replace(problem, x=linear_predictor(fit, problem)[:, None])
        for _ in range(draw, count, m):
            rows = problem.y.shape[1]
            again = problem.take(random.integers(0, rows, (rows,)))
            gaps.append(np.ravel(list(performance(again, again.x[:, 0]).values())) - values[draw])
    return (pd.DataFrame(gaps) ** 2).mean().to_numpy()
