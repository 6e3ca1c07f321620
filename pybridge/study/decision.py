"""Steps 4 to 8: the screens, and which stage they make the headline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import ModelError, PybridgeError
from pybridge.formula.formula import Formula
from pybridge.imputation.imputations import Imputations
from pybridge.models.regression import Regression
from pybridge.numerics.families import COX
from pybridge.screens.isni.glm import Isni, local_sensitivity
from pybridge.screens.little import McarTest, little_test
from pybridge.selection.association import Associations
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage
from pybridge.study import steps as record
from pybridge.study.agreement import Agreement, agreement

_AUTOMATIC_AUXILIARIES = 3

Headline = Literal["complete_case", "imputed", "weighted"]


@dataclass(frozen=True)
class Decision:
    headline: Headline
    robust: bool | None
    """Whether it is insensitive to small departures from MAR; None if that was not the question."""
    sentence: str
    steps: tuple[record.Step, ...]


@dataclass(frozen=True)
class Screens:
    decision: Decision
    mcar_test: McarTest | None = None
    isni: Isni | None = None
    isni_auxiliary: Isni | None = None
    """With the auxiliaries in the outcome model."""
    isni_missingness: Isni | None = None
    """With the auxiliaries in the missingness model only."""
    isni_indirect: tuple[Isni, ...] = ()
    auxiliary: tuple[str, ...] = ()
    compared_stages: bool = False


def run_screens(
    table: Table,
    imputed: Imputations | None,
    question: Question,
    auxiliary: Sequence[str],
    one: Stage,
    two: Stage | None,
) -> Screens:
    """Complete cases stand if few rows are lost or MCAR is plausible, and the imputations agree.

    Each answer is True, False, or None where the question could not be put.
    """
    limits = question.thresholds
    needed = [*question.base.formula.outcomes, *one.screened]
    share = float(1 - table.complete_rows(needed).mean())
    few = share <= limits.missing
    steps = [record.incomplete_step(share, limits.missing, few)]
    if imputed is None or two is None:
        return Screens(Decision("complete_case", None, record.NOTHING_MISSING, tuple(steps)))

    little = _little(table, [*needed, *auxiliary])
    mcar = None
    if isinstance(little, McarTest) and little.p_value is not None:
        mcar = bool(little.p_value > limits.mcar)
    steps.append(record.mcar_step(little, limits.mcar, mcar, decides=not few))

    # Little's test compares means alone, so it can miss a bias that the imputations show.
    model = list(one.selected or two.selected)
    compared = bool((few or mcar) and model)
    agrees = None
    if compared:
        found = _agreement(table, imputed, question, model, one)
        agrees = bool(found.p_value > limits.mcar) if isinstance(found, Agreement) else None
        steps.append(record.agreement_step(found, limits.mcar, agrees))
    settled = (few or mcar) and agrees is not False

    index = _isni(imputed, question, model)
    robust = None
    if isinstance(index, Isni):
        robust = _insensitive(index, index.terms)
        steps.append(record.isni_step(index, index.terms, robust, decides=not settled))
    else:
        steps.append(record.no_isni_step(index, limits.isni, decides=not settled))

    added: tuple[str, ...] = ()
    in_outcome = in_missingness = None
    if robust is False:
        added = tuple(auxiliary) or _best_auxiliaries(table, question, model)
    if added and isinstance(index, Isni):
        wider = question.regression([*model, *added])
        in_outcome = local_sensitivity(imputed, wider, threshold=limits.isni)
        missing = Formula((), wider.formula.terms)
        in_missingness = local_sensitivity(imputed, index.sample.regression, missing, limits.isni)
        robust = bool(_insensitive(in_outcome, index.terms))
        steps.append(record.isni_step(in_outcome, index.terms, robust, not settled, added))

    if settled:
        decision = Decision("complete_case", None, record.for_complete_cases(few), tuple(steps))
    else:
        sentence = record.for_stage_two(two.fit.pooled, mcar, agrees, robust)
        headline: Headline = "imputed" if two.fit.pooled else "weighted"
        decision = Decision(headline, robust, sentence, tuple(steps))
    return Screens(
        decision,
        mcar_test=little if isinstance(little, McarTest) else None,
        isni=index if isinstance(index, Isni) else None,
        isni_auxiliary=in_outcome,
        isni_missingness=in_missingness,
        isni_indirect=tuple(_indirect(imputed, question, model)),
        auxiliary=added,
        compared_stages=compared,
    )


def _little(table: Table, names: list[str]) -> McarTest | ModelError:
    try:
        return little_test(table, names)
    except ModelError as error:
        return error


def _agreement(
    table: Table, imputed: Imputations, question: Question, model: list[str], one: Stage
) -> Agreement | ModelError | None:
    try:
        complete = one.fit if one.selected else question.fit(table, model)
        return agreement(complete, question.fit(imputed, model))
    except ModelError as error:
        return error


def _isni(imputed: Imputations, question: Question, model: list[str]) -> Isni | ModelError:
    if question.base.family is COX:
        return ModelError("ISNI is not applicable to a survival outcome.")
    if not model:
        return ModelError(
            "No candidate was selected, so there is no coefficient whose sensitivity to measure."
        )
    try:
        regression = question.regression(model)
        return local_sensitivity(imputed, regression, threshold=question.thresholds.isni)
    except ModelError as error:
        return ModelError(f"ISNI could not be computed. {error}")


def _insensitive(index: Isni, terms: tuple[str, ...]) -> bool | None:
    return bool(index.largest(terms)[1] < index.threshold) if index.n_missing else None


def _best_auxiliaries(table: Table, question: Question, model: list[str]) -> tuple[str, ...]:
    """Unselected candidates most associated with an incomplete variable and its being missing."""
    association = Associations(table)
    columns = table.columns([*question.base.formula.outcomes, *model])

    def score(name: str) -> float:
        return max(
            association(name, column.name) * association.with_missingness(name, column)
            for column in columns
            if column.missing.any()
        )

    others = sorted(name for name in question.candidates if name not in model)
    return tuple(sorted(others, key=score, reverse=True)[:_AUTOMATIC_AUXILIARIES])


def _indirect(imputed: Imputations, question: Question, model: list[str]) -> Iterator[Isni]:
    """Each incomplete predictor as an outcome, regressed on the real outcome and the others."""
    if question.base.family is COX:
        return
    for column in imputed.table.columns(model):
        if column.missing.any() and column.width == 1:
            others = (question.variables[name] for name in model if name != column.name)
            terms = tuple((other,) for other in (*question.base.formula.response, *others))
            formula = Formula((question.variables[column.name],), terms)
            with suppress(PybridgeError):  # It is only shown, and decides nothing.
                regression = Regression.parse(formula, StudyDesign(imputed.table))
                yield local_sensitivity(imputed, regression, threshold=question.thresholds.isni)
