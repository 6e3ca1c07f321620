"""Step 12: Harrell's optimism bootstrap, with imputation and selection inside each resample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.errors import ModelError, Notice
from pybridge.models.fit import Fit
from pybridge.models.performance import carried_to, checkable, measure
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, Workers
from pybridge.results import Result
from pybridge.selection.search import Stage
from pybridge.text import counted, text_table, wrapped
from pybridge.validation.replicates import attempt, commonest, run_replicates, tally

_MOST_FAILURES = 0.5  # of the resamples
_STREAM = 12  # keeps these random numbers apart from others with the same seed


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Validation(Result):
    """A study's performance, less its optimism in resamples that repeat the whole selection.

    >>> data = pb.demo_cohort(complete=True)[["delirium", "dementia_iqcode"]]
    >>> list(pb.analyze(data, "delirium", bootstrap=2, seed=1, workers=1).validation.tidy())
    ['measure', 'apparent', 'optimism', 'corrected']
    """

    measures: pd.DataFrame
    selection: pd.DataFrame
    """The share of resamples that selected each candidate."""
    coefficients: pd.DataFrame
    """The final model's, with their mean excess in the resamples that selected them."""
    resamples: int
    failures: dict[str, int]
    same_model: float
    """The share of resamples that selected exactly the final model."""
    m: int | None
    """Imputations inside each resample."""
    unit: str

    @property
    def failed(self) -> int:
        return sum(self.failures.values())

    @property
    def shrinkage(self) -> float:
        """The corrected calibration slope."""
        return float(self.measures.set_index("measure").loc["calibration_slope", "corrected"])

    @property
    def selection_by_fate(self) -> pd.DataFrame:
        table = self.selection.set_index("candidate")
        inside = table["share"].where(table["in_final_model"])
        outside = table["share"].mask(table["in_final_model"])
        return pd.DataFrame({"In the final model": inside, "Not in it": outside})

    def heading(self) -> str:
        inside = f", each imputed {self.m} times" if self.m else ""
        return (
            f"Bootstrap validation: {counted(self.resamples, 'resample')} of the {self.unit}"
            f"{inside}; {self.failed:,} failed"
        )

    def tidy(self) -> pd.DataFrame:
        return self.measures[["measure", "apparent", "optimism", "corrected"]]

    def text(self) -> str:
        shares = ", ".join(f"{name} {share:.0%}" for name, share, _ in self.selection.to_numpy())
        parts = [super().text(), text_table(self.coefficients.drop(columns="mc_error"))]
        return "\n\n".join(filter(None, [*parts, wrapped(f"Selected in the resamples: {shares}")]))

    def summary(self) -> dict[str, Any]:
        keys = ("resamples", "failed", "m", "unit", "shrinkage", "same_model")
        return {key: getattr(self, key) for key in keys}

    def details(self) -> dict[str, Any]:
        keys = ("selection", "coefficients", "failures")
        return {"table": self.measures} | {key: getattr(self, key) for key in keys}


class _Replicate(NamedTuple):
    selected: tuple[str, ...]
    coefficients: dict[str, float]
    optimism: dict[str, float]


@dataclass(frozen=True, eq=False)
class Resampler:
    table: Table
    final: Fit
    develop: Callable[[Table, int], Stage]
    """From incomplete rows and a seed to a selected model."""
    subject: Array | None
    seed: int

    def __call__(self, number: int) -> _Replicate:
        random = np.random.default_rng([self.seed, number, _STREAM])
        table = self.table.take(resampled_rows(self.table.rows, self.subject, random)[0])
        table = table.with_columns(c.rechecked() for c in table.columns(table.names))
        outcome = self.final.regression.formula.outcomes[-1]
        if self.table[outcome].modelled and not table[outcome].modelled:
            raise ModelError(f"'{outcome}' had only one value.")
        stage = self.develop(table, int(random.integers(2**31)))
        fit = stage.fit
        inside = measure(fit, checkable(fit))
        original = self.final.sample
        # The original's imputations take turns, so that all of them count alike.
        first = number * fit.m % max(1, self.final.m - fit.m + 1)
        turn = range(first, min(first + fit.m, self.final.m))
        outside = measure(fit, carried_to(fit, original.source, original.estimated_weights), [turn])
        optimism = {name: inside[name].mean() - outside[name].mean() for name in inside}
        coefficients = fit.comparable(self.final.references).set_index("term")["estimate"]
        return _Replicate(stage.selected, coefficients.to_dict(), optimism)


def resampled_rows(
    rows: int, subject: Array | None, random: np.random.Generator
) -> tuple[Array, Array]:
    """Rows drawn with replacement, whole subjects at a time; and a new subject number for each."""
    if subject is None:
        return random.integers(rows, size=rows), np.arange(rows)
    sizes = np.bincount(subject)
    drawn = random.integers(len(sizes), size=len(sizes))
    owner = np.repeat(np.arange(len(drawn)), sizes[drawn])
    shift = sizes.cumsum()[drawn] - sizes[drawn].cumsum()
    return np.argsort(subject, kind="stable")[np.arange(len(owner)) + shift[owner]], owner


def bootstrap(
    resampler: Resampler,
    final: Stage,
    count: int,
    m: int | None,
    unit: str,
    workers: Workers,
    progress: Progress,
) -> Validation:
    runs = run_replicates("Bootstrap", partial(attempt, resampler), count, workers, progress)
    done, failures = tally(runs)
    notices = []
    if failures:
        fact = f"{failures.total():,} of {count:,} resamples failed. {commonest(failures)}"
        if failures.total() > _MOST_FAILURES * count:
            raise ModelError(fact)
        notices.append(Notice("resamples_failed", fact))
    chosen = Counter(name for one in done for name in one.selected)
    selection = [
        (name, chosen[name] / len(done), name in final.selected)
        for name in sorted(final.candidates["candidate"], key=lambda name: -chosen[name])
    ]
    return Validation(
        measures=_measures(final.fit, pd.DataFrame(one.optimism for one in done)),
        selection=pd.DataFrame(selection, columns=["candidate", "share", "in_final_model"]),
        coefficients=_coefficients(final.fit, pd.DataFrame([one.coefficients for one in done])),
        resamples=count,
        failures=dict(failures.most_common()),
        same_model=float(np.mean([set(one.selected) == set(final.selected) for one in done])),
        m=m,
        unit=unit,
        notices=tuple(notices),
        **final.origin,
    )


def _measures(fit: Fit, optimism: pd.DataFrame) -> pd.DataFrame:
    apparent = pd.Series({name: each.mean() for name, each in measure(fit, checkable(fit)).items()})
    figures = {"apparent": apparent, "optimism": optimism.mean(), "mc_error": optimism.sem()}
    table = pd.DataFrame(figures).assign(corrected=apparent - optimism.mean())
    return table.rename_axis("measure").reset_index()


def _coefficients(fit: Fit, resampled: pd.DataFrame) -> pd.DataFrame:
    estimate = fit.coefficients[list(fit.slopes)]
    resampled = resampled.reindex(columns=estimate.index)
    bias = resampled.mean() - estimate
    table = pd.DataFrame({"estimate": estimate, "bias": bias, "corrected": estimate - bias})
    return table.assign(mc_error=resampled.sem()).astype(float).rename_axis("term").reset_index()
