"""Step 12: Harrell's optimism bootstrap, with imputation and selection inside each resample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.errors import ModelError, Notice, PybridgeError
from pybridge.models.fit import Fit
from pybridge.models.performance import carried_to, checkable, measure
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, Workers
from pybridge.results import Result
from pybridge.selection.search import Stage
from pybridge.text import counted, text_table, wrapped

_MOST_FAILURES = 0.5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Validation(Result):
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
        share, final = table["share"], table["in_final_model"]
        return pd.DataFrame(
            {"In the final model": share.where(final), "Not in it": share.mask(final)}
        )

    def heading(self) -> str:
        inside = f", each imputed {self.m} times" * bool(self.m)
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

    def __call__(self, number: int) -> _Replicate | str:
        """The replicate, or why it failed."""
        random = np.random.default_rng([self.seed, number, 12])
        table = self.table.take(resampled_rows(self.table.rows, self.subject, random)[0])
        table = table.with_columns(c.rechecked() for c in table.columns(table.names))
        outcome = checkable(self.final).regression.formula.outcomes[-1]
        if self.table[outcome].modelled and not table[outcome].modelled:
            return f"'{outcome}' had only one value."
        try:
            stage = self.develop(table, int(random.integers(2**31)))
            fit, original = stage.fit, checkable(self.final)
            # The original's imputations take turns, so that all of them count alike.
            first = number * fit.m % max(1, original.source.m - fit.m + 1)
            inside = measure(fit, checkable(fit))
            turn = [range(first, min(first + fit.m, original.source.m))]
            outside = measure(
                fit, carried_to(fit, original.source, original.estimated_weights), turn
            )
        except (PybridgeError, np.linalg.LinAlgError) as error:
            return str(error)
        optimism = {name: inside[name].mean() - outside[name].mean() for name in inside}
        rows = fit.comparable(self.final.references)
        return _Replicate(
            stage.selected, dict(zip(rows["term"], rows["estimate"], strict=True)), optimism
        )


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
    outcomes: list[_Replicate | str] = []
    progress("Bootstrap", 0, count)
    for outcome in workers.map(resampler, range(count), processes=True):
        outcomes.append(outcome)
        progress("Bootstrap", len(outcomes), count)
    failures = Counter(outcome for outcome in outcomes if isinstance(outcome, str))
    done = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    fact = ""
    if failures:
        fact = (
            f"{failures.total():,} of {count:,} resamples failed. Most often: "
            f"{failures.most_common(1)[0][0]}"
        )
    if failures.total() > _MOST_FAILURES * count:
        raise ModelError(fact)
    apparent = pd.Series({k: v.mean() for k, v in measure(final.fit, checkable(final.fit)).items()})
    optimism = pd.DataFrame(one.optimism for one in done)
    measures = {"apparent": apparent, "optimism": optimism.mean(), "mc_error": optimism.sem()}
    table = pd.DataFrame(measures).assign(corrected=apparent - optimism.mean())
    chosen = Counter(name for one in done for name in one.selected)
    selection = [
        (name, chosen[name] / len(done), name in final.selected)
        for name in sorted(final.candidates["candidate"], key=lambda name: -chosen[name])
    ]
    estimate = final.fit.coefficients[list(final.fit.slopes)]
    again = pd.DataFrame([one.coefficients for one in done]).reindex(columns=estimate.index)
    bias = again.mean() - estimate
    figures = {
        "estimate": estimate,
        "bias": bias,
        "corrected": estimate - bias,
        "mc_error": again.sem(),
    }
    return Validation(
        measures=table.rename_axis("measure").reset_index(),
        selection=pd.DataFrame(selection, columns=["candidate", "share", "in_final_model"]),
        coefficients=pd.DataFrame(figures).astype(float).rename_axis("term").reset_index(),
        resamples=count,
        failures=dict(failures.most_common()),
        same_model=float(np.mean([set(one.selected) == set(final.selected) for one in done])),
        m=m,
        unit=unit,
        notices=(Notice("resamples_failed", fact),) * bool(fact),
        **final.origin,
    )
