"""A simulation's result: each method's operating characteristics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.results import Result
from pybridge.simulation.experiment import SELECTING, Experiment, Outcome
from pybridge.text import text_table, wrapped


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Simulation(Result):
    """How each method did. `tidy` gives `estimation`, with a row for each term and method.

    >>> found = pb.simulate(methods=["complete_cases"], replicates=2, seed=1, workers=1)
    >>> {"bias", "coverage", "power"} <= set(found.tidy())
    True
    """

    formula: str
    design: str
    deletion: str
    replicates: int
    seed: int
    estimation: pd.DataFrame
    selection: pd.DataFrame
    """For the methods that select: the mean numbers of true and false risk factors found."""
    experiment: Experiment
    intercepts: tuple[str, ...]
    event_statement: str = ""

    def heading(self) -> str:
        return (
            f"{self.replicates:,} replicates of {self.design}, with {self.deletion} "
            f"(seed {self.seed})\n{self.formula}"
        )

    def tidy(self) -> pd.DataFrame:
        """Each *_mc is a Monte Carlo error. After selection, bias and coverage are given it."""
        return self.estimation.copy()

    @property
    def slopes(self) -> pd.DataFrame:
        table = self.estimation
        return table[~table["term"].isin(self.intercepts) | (table["term"].nunique() == 1)]

    @property
    def selection_rates(self) -> pd.DataFrame:
        """A row for each term, and a column for each method that selects."""
        table = self.slopes[self.slopes["method"].isin(SELECTING)]
        rates = table.pivot_table("selected", ["term", "truth"], "method", sort=False)
        return rates.rename_axis(columns=None).reset_index()

    def shown(self) -> pd.DataFrame:
        """The methods that fit the whole formula."""
        names = ["term", "method", "truth", "bias", "bias_mc", "coverage", "coverage_mc", "power"]
        return self.slopes.loc[~self.slopes["method"].isin(SELECTING), [*names, "power_mc"]]

    def text(self) -> str:
        parts = {
            "Estimation (_mc: Monte Carlo error)": self.shown(),
            "Share of replicates in which each term was selected": self.selection_rates,
            "Risk factors found, on average": self.selection,
        }
        tables = (f"{title}\n{text_table(table)}" for title, table in parts.items() if len(table))
        return "\n\n".join([wrapped(self.heading()), *tables])

    def summary(self) -> dict[str, Any]:
        keys = ("formula", "design", "deletion", "replicates", "seed")
        return {key: getattr(self, key) for key in keys}

    def details(self) -> dict[str, Any]:
        return {"table": self.estimation, "selection": self.selection}


def estimation_table(outcomes: dict[str, list[Outcome]], truth: pd.Series) -> pd.DataFrame:
    rows = []
    for j, (term, true) in enumerate(truth.items()):
        for method, runs in outcomes.items():
            estimate, error, low, high = np.array([run.figures[j] for run in runs]).reshape(-1, 4).T
            made = ~np.isnan(estimate)
            selecting = method in SELECTING
            significant = (low > 0) | (high < 0)
            rows.append(
                {"method": method, "term": term, "truth": true, "replicates": len(runs)}
                | _mean("bias", estimate[made] - true)
                | {"empirical_se": pd.Series(estimate).std(), "mean_se": pd.Series(error).mean()}
                | _mean("coverage", ((low <= true) & (true <= high))[made])
                | _mean("power", significant if selecting else significant[made])
                | _mean("selected", made if selecting else [])
            )
    return pd.DataFrame(rows)


def selection_table(outcomes: dict[str, list[Outcome]], true: set[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"method": method, "true_factors": len(true)}
        | _mean("true_found", [len(true & set(run.selected)) for run in runs])
        | _mean("false_found", [len(set(run.selected) - true) for run in runs])
        | _mean("exact", [set(run.selected) == true for run in runs])
        for method, runs in outcomes.items()
        if method in SELECTING
    )


def _mean(name: str, values: Any) -> dict[str, float]:
    series = pd.Series(values, dtype=float)
    return {name: series.mean(), f"{name}_mc": series.sem()}
