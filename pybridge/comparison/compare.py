"""pb.compare: one model under every way of handling the missing values that applies."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from pybridge.comparison.approaches import Approach, Approaches
from pybridge.data.declarations import as_names
from pybridge.errors import ModelError, PybridgeError, distinct
from pybridge.formula.expression import columns_in
from pybridge.formula.parameters import Role
from pybridge.models.fit import Fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.parallel import Progress, one_blas_thread, settle_seed, silent
from pybridge.results import Result, recorded
from pybridge.screens.dropout import Dropout, dropout_in
from pybridge.screens.mechanism import Mechanism, examine_mechanism
from pybridge.text import text_table, wrapped
from pybridge.weighting.weights import PositivityError

_INFERENCE = ["conf_low", "conf_high", "p_value"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """One model under each of the `approaches`. `fits` has those that ran, by title.

    >>> found = pb.compare("delirium ~ male", pb.demo_cohort(), m=2, seed=1)
    >>> found.fits["Complete cases"].n, found.fits["Multiple imputation"].n
    (210, 300)
    """

    regression: Regression
    approaches: tuple[Approach, ...]
    seed: int
    mechanism: Mechanism | None
    dropout: Dropout | None

    @property
    def formula(self) -> str:
        return str(self.regression.formula)

    @property
    def fits(self) -> dict[str, Fit]:
        return {approach.method: approach.fit for approach in self.approaches if approach.fit}

    @property
    def terms(self) -> list[str]:
        """The arms' differences at the last visit come first, if there are any."""
        fit = next(iter(self.fits.values()))
        effects = [p.name for p in fit.parameters if p.role is not Role.INTERCEPT]
        return [*fit.at_last_visit, *effects] or list(fit.terms)

    def heading(self) -> str:
        ways = f"{len(self.approaches)} ways of handling the missing values"
        return f"{self.formula}, under {ways} (seed {self.seed})"

    def tidy(self) -> pd.DataFrame:
        """A row for each method and term; a method that was refused has NaN, and a note."""
        terms = next(iter(self.fits.values())).reported.tidy()[["term"]]
        parts = []
        for way in self.approaches:
            rows = terms.assign(method=way.method, assumption=way.assumption, note=way.refusal)
            if way.fit:
                rows = rows.merge(way.fit.reported.tidy(), how="left").assign(n=way.fit.n)
            parts.append(rows)
        names = ["method", "term", "n", "estimate", "std_error", *_INFERENCE, "assumption", "note"]
        return pd.concat(parts, ignore_index=True)[names]

    def shown(self) -> pd.DataFrame:
        table = self.tidy()[["term", "method", "n", "estimate", *_INFERENCE]]
        return pd.concat([table[table["term"] == term] for term in self.terms])

    def text(self) -> str:
        tables = [
            f"{term}\n{text_table(rows.drop(columns='term'))}"
            for term, rows in self.shown().groupby("term", sort=False)
        ]
        notes = "\n".join(
            wrapped(f"{a.method}: {a.refusal or a.assumption}", "  ") for a in self.approaches
        )
        reading = [wrapped(" ".join(self.mechanism.sentences))] if self.mechanism else []
        return "\n\n".join([self.heading(), *tables, notes, *reading])

    def summary(self) -> dict[str, Any]:
        return {"formula": self.formula, "methods": len(self.approaches), "seed": self.seed}

    def details(self) -> dict[str, Any]:
        return {"table": self.tidy(), "mechanism": self.mechanism, "dropout": self.dropout}


@recorded
def compare(
    formula: str,
    data: pd.DataFrame,
    *,
    model: Repeated | None = None,
    family: str | None = None,
    event: object = None,
    auxiliary: Iterable[str] = (),
    missing_model: str | None = None,
    arm: str | None = None,
    reference: object = None,
    baseline: float | str | None = None,
    m: int = 20,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Complete cases, simple methods, imputation and weighting; for long data, GEE and likelihood.

    model: for long data, a pb.GEE, pb.Mixed or pb.MMRM with its `time`.
    auxiliary: further columns for the imputation model. missing_model: for the weights.
    arm: the column of arms, for retention by arm and their differences at each visit.
    reference: the arm with which the others are compared.
    baseline: the outcome's baseline, to carry forward: a column, or 0 for a change. By default it
        is the first visit, unless the data show otherwise.

    >>> found = pb.compare("delirium ~ male", pb.demo_cohort(), auxiliary=["apache"], m=2, seed=1)
    >>> [approach.key for approach in found.approaches if approach.valid_under_mar]
    ['imputation', 'weighting']
    """
    specify = partial(
        Regression.of, formula, arm=arm, reference=reference, family=family, event=event
    )
    regression = specify(data, model=model)
    table = regression.table
    seed = settle_seed(seed)
    auxiliary = as_names(auxiliary)
    table.columns([*auxiliary, *columns_in(missing_model, table)])
    regression.design.require_independent()
    if arm and reference is not None:
        table[arm].value_of(reference)
    ways = Approaches(regression, specify)
    jobs = list(ways.applicable(auxiliary, missing_model, baseline, m, seed, workers))
    approaches: list[Approach] = []
    for approach, run in jobs:
        progress("Comparing methods", len(approaches), len(jobs))
        try:
            with one_blas_thread():
                approaches.append(replace(approach, fit=run().with_arms()))
        except PybridgeError as error:
            reason = error.advice if isinstance(error, PositivityError) else str(error)
            approaches.append(replace(approach, refusal=reason))
    if not any(approach.fit for approach in approaches):
        raise ModelError(approaches[0].refusal)
    try:
        reading = examine_mechanism(regression)
    except ModelError:
        reading = None
    notices = [*table.notices(regression.columns), *regression.notices]
    notices += ways.panel.notices if ways.panel else ()
    main = (a.fit.notices for a in approaches if a.fit and (a.fit.pooled or a.fit.firth))
    return Comparison(
        regression=regression,
        approaches=tuple(approaches),
        seed=seed,
        mechanism=reading,
        dropout=dropout_in(regression),
        notices=distinct(notices, *main),
        **table.origin,
    )
