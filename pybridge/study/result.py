"""The result of `analyze`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from pybridge.data.table import Table
from pybridge.imputation.imputations import Imputations
from pybridge.mnar.delta.adjustment import Sensitivity
from pybridge.models.checks import FitChecks
from pybridge.models.fit import Fit
from pybridge.parallel import one_blas_thread
from pybridge.results import Result
from pybridge.screens.isni.glm import Isni
from pybridge.screens.little import McarTest
from pybridge.screens.patterns import Patterns, describe
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage
from pybridge.selection.second_look import SecondLook, second_look
from pybridge.study.decision import Decision, Screens
from pybridge.study.procedure import Procedure
from pybridge.study.settings import Settings
from pybridge.text import bullets, listed, text_table, wrapped
from pybridge.validation.bootstrap import Validation
from pybridge.validation.external import ExternalValidation


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    settings: Settings
    procedure: Procedure
    table: Table
    auxiliary: tuple[str, ...]
    stage_one: Stage
    stage_two: Stage | None
    """None when nothing is missing."""
    imputations: Imputations | None
    forced: Fit | None
    """Stage two's variables fitted to the complete cases: the paper's Table 2."""
    screens: Screens
    sensitivity: Sensitivity | None = None
    """Delta adjustment of the headline model's variables."""
    validation: Validation | None = None
    external: ExternalValidation | None = None
    interrupted: bool = False
    full_data: Stage | None = None
    """The selection before any value was deleted, which only a simulation knows."""
    synthetic: bool = False

    @property
    def question(self) -> Question:
        return self.procedure.question

    @property
    def seed(self) -> int:
        return self.settings.seed

    @cached_property
    def patterns(self) -> Patterns:
        return describe(self.table, list(self.procedure.used))

    @cached_property
    def checks(self) -> FitChecks:
        """Step 11, for the headline model."""
        return self.final.fit.checks()

    @cached_property
    def screened_out(self) -> tuple[SecondLook, ...]:
        """Each candidate that the headline stage screened out, tested against its model."""
        with one_blas_thread():
            return second_look(self.question, self.final)

    def overlooked(self, word: Callable[[str], str] = str) -> list[str]:
        """Those of them that matter, in sentences."""
        return [look.sentence(word) for look in self.screened_out if look.matters]

    def predict(self, data: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """The headline model's predictions for new rows, as `Fit.predict`."""
        return self.final.fit.predict(data, **options)

    @property
    def outcome(self) -> str:
        return self.question.base.formula.outcome_label

    @property
    def decision(self) -> Decision:
        return self.screens.decision

    @property
    def mcar_test(self) -> McarTest | None:
        return self.screens.mcar_test

    @property
    def isni(self) -> Isni | None:
        return self.screens.isni

    @property
    def final(self) -> Stage:
        """The headline result: whichever stage the screens chose."""
        return (
            self.stage_two
            if self.stage_two and self.decision.headline != "complete_case"
            else self.stage_one
        )

    def finding(self, *, labelled: bool = False) -> str:
        def word(name: str) -> str:
            return self.labels.get(name, name) if labelled else name

        found = [word(name) for name in self.final.selected if name not in self.question.keep]
        keep, outcome = list(map(word, self.question.keep)), word(self.outcome)
        count = len(self.question.candidates) - len(keep)
        adjusted = f", with {listed(keep, quote='')} kept in the model" if keep else ""
        if count == 0:
            return (
                f"Every candidate was kept in the model of {outcome}: "
                f"{listed(keep, quote='', most=20)}."
            )
        if count == 1:
            name = next(word(n) for n in self.question.candidates if n not in self.question.keep)
            return (
                f"The one candidate, {name}, was {'not ' * (not found)}selected as a predictor of "
                f"{outcome}{adjusted}."
            )
        if not found:
            return f"None of {count} candidates was selected as a predictor of {outcome}{adjusted}."
        verb = "was selected as a predictor" if len(found) == 1 else "were selected as predictors"
        return (
            f"{len(found)} of {count} candidates {verb} of {outcome}{adjusted}: "
            f"{listed(found, quote='', most=20)}."
        )

    def robustness(self, word: Callable[[str], str] = str) -> list[str]:
        """The sensitivity analysis in sentences, the overturned effects first."""
        sentences = self.sensitivity.sentences(word) if self.sensitivity else []
        if sentences and not self.final.fit.pooled:
            sentences[0] = (
                f"With the same variables fitted to the imputed data, t{sentences[0][1:]}"
            )
        return sentences

    def heading(self) -> str:
        return "\n".join(
            [*["Synthetic data."] * self.synthetic, self.finding(), self.decision.sentence]
        )

    def tidy(self) -> pd.DataFrame:
        return self.final.tidy()

    def shown(self) -> pd.DataFrame:
        return self.final.shown()

    def text(self) -> str:
        stages = filter(None, [self.full_data, self.stage_one, self.stage_two])
        fit = self.final.fit
        facts = (
            f", {fit.m} imputations, seed {self.seed}" * fit.pooled
            + ", Firth's penalty" * fit.firth
        )
        blocks = [
            wrapped("\n".join([self.heading(), *self.overlooked()])),
            bullets(step.sentence for step in self.decision.steps),
            "\n".join(wrapped(stage.heading(), "  ") for stage in stages),
            f"{fit.title}, {self.final.title.lower()} ({fit.n:,} "
            f"rows{facts})\n{text_table(self.shown())}",
            "P-values and intervals after selection are optimistic.",
            bullets(self.robustness()),
            *(part.text() for part in (self.validation, self.external) if part),
        ]
        return "\n\n".join(filter(None, blocks))

    def summary(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "family": self.question.base.family.name,
            "n": self.table.rows,
            "headline": self.decision.headline,
            "robust": self.decision.robust,
            "m": self.imputations.m if self.imputations else None,
            "iterations": self.imputations.iterations if self.imputations else None,
            "seed": self.seed,
            "synthetic": self.synthetic,
            "validated": bool(self.validation or self.external),
        }

    def details(self) -> dict[str, Any]:
        screens = self.screens
        return {
            "candidates": self.question.candidates,
            "auxiliary": self.auxiliary,
            "keep": self.question.keep,
            "thresholds": self.question.thresholds,
            "stage_one": self.stage_one,
            "stage_two": self.stage_two,
            "final": self.final,
            "screened_out": self.screened_out,
            "mcar_test": screens.mcar_test,
            "isni": screens.isni,
            "isni_auxiliary": screens.isni_auxiliary,
            "isni_missingness": screens.isni_missingness,
            "isni_indirect": screens.isni_indirect,
            "decision": self.decision,
            "sensitivity": self.sensitivity,
            "checks": self.checks,
            "validation": self.validation,
            "external": self.external,
        }
