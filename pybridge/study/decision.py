"""Steps 4 to 8: the screens, and the record of what they decided."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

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
from pybridge.study.agreement import agreement
from pybridge.text import listed, number, p_text

_AUTOMATIC_AUXILIARIES = 3


@dataclass(frozen=True)
class Step:
    number: int
    question: str
    measure: str
    figure: float | None
    threshold: float
    answer: str
    sentence: str
    decides: bool
    """False once an earlier step has settled the matter; the figure is still shown."""


@dataclass(frozen=True)
class Decision:
    headline: str
    """complete_case, imputed or weighted."""
    robust: bool | None
    """Whether it is insensitive to small departures from MAR; None if that was not the question."""
    sentence: str
    steps: tuple[Step, ...]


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

    @property
    def compared_stages(self) -> bool:
        return any(step.question == _AGREE for step in self.decision.steps)


def run_screens(
    table: Table,
    imputed: Imputations | None,
    question: Question,
    auxiliary: Sequence[str],
    one: Stage,
    two: Stage | None,
) -> Screens:
    limits, outcomes = question.thresholds, question.base.formula.outcomes
    share = float(1 - table.complete_rows([*outcomes, *one.screened]).mean())
    few = share <= limits.missing
    sentence = (
        f"{share:.1%} of rows lack the outcome or a candidate that passed the first screens, "
        f"{'no more' if few else 'more'} than the {limits.missing:.0%} that may be ignored."
    )
    steps = [
        Step(
            4,
            "Are few rows incomplete?",
            "incomplete rows",
            share,
            limits.missing,
            _yes(few),
            sentence,
            True,
        )
    ]
    if imputed is None or two is None:
        return Screens(
            Decision(
                "complete_case",
                None,
                "Nothing is missing, so this is the ordinary analysis of all rows.",
                tuple(steps),
            )
        )

    try:
        little = little_test(table, [*outcomes, *one.screened, *auxiliary])
        p, sentence = little.p_value, little.verdict(limits.mcar)
        if little.patterns == 1:
            sentence = (
                "Those columns and the auxiliaries are complete, so there is nothing to test."
            )
        if p is not None:
            sentence = (
                f"Little's test gives chi-square {number(little.statistic, 4)} on {little.df:,} "
                f"df, {little.p_words}. {sentence}"
            )
    except ModelError as error:
        little, p, sentence = (
            None,
            None,
            f"Little's test could not be computed, so MCAR is not assumed. {error}",
        )
    random = p is not None and p > limits.mcar
    answer = "not tested" if p is None else _yes(random)
    steps.append(
        Step(
            5,
            "Could it be missing completely at random?",
            "p of Little's test",
            p,
            limits.mcar,
            answer,
            sentence,
            not few,
        )
    )

    model = list(one.selected or two.selected)
    settled = few or random
    if settled and model:
        steps.append(_agreement_step(table, imputed, question, model, one))
        settled = steps[-1].answer != "no"
    index = partial(local_sensitivity, imputed, threshold=limits.isni)
    added: tuple[str, ...] = ()
    first, second, third, why_not = None, None, None, _why_no_isni(question, model)
    if not why_not:
        try:
            first = index(question.regression(model))
        except ModelError as error:
            why_not = f"ISNI could not be computed. {error}"
    robust = None
    if first is None:
        steps.append(
            Step(6, _INSENSITIVE, _INDEX, None, limits.isni, "not applicable", why_not, not settled)
        )
    else:
        steps.append(_isni_step(6, _INSENSITIVE, first, first.terms, limits.isni, not settled, ""))
        robust = steps[-1].answer == "yes" if first.n_missing else None
        if robust is False:
            added = tuple(auxiliary) or _best_auxiliaries(table, question, model)
        if added:
            second = index(question.regression([*model, *added]))
            wider = Formula((), question.regression([*model, *added]).formula.terms)
            third = index(question.regression(model), wider)
            lead = f"With {listed(added, quote='')} added, "
            steps.append(
                _isni_step(
                    7,
                    "Is it insensitive with auxiliaries?",
                    second,
                    first.terms,
                    limits.isni,
                    not settled,
                    lead,
                )
            )
            robust = steps[-1].answer == "yes"
    decision = _decision(few, random, settled, robust, steps, two.fit.pooled)
    return Screens(
        decision, little, first, second, third, _indirect(imputed, question, model), added
    )


_INSENSITIVE = "Is the model insensitive to departures from MAR?"
_AGREE = "Do the imputed data agree?"
_INDEX = "largest standardized ISNI"


def _yes(answer: bool) -> str:
    return "yes" if answer else "no"


def _agreement_step(
    table: Table, imputed: Imputations, question: Question, model: list[str], one: Stage
) -> Step:
    """Little's test compares means alone, so it can miss a bias that the imputations show."""
    step = partial(Step, 5, _AGREE, "p of the largest difference")
    limit = question.thresholds.mcar
    try:
        complete = one.fit if one.selected else question.fit(table, model)
        found = agreement(complete, question.fit(imputed, model))
    except ModelError as error:
        return step(None, limit, "not tested", f"The two could not be compared. {error}", False)
    if found is None:
        return step(None, limit, "not tested", "The two have no coefficient in common.", False)
    agrees = found.p_value > limit
    sentence = (
        f"Fitted to the imputations, the same model differs most in {found.term}: "
        f"{number(found.imputed)} against {number(found.complete)} on complete cases "
        f"({p_text(found.p_value, 'p')}). That is {'within what' if agrees else 'more than'} "
        "chance allows."
    )
    return step(found.p_value, limit, _yes(agrees), sentence, True)


def _why_no_isni(question: Question, model: list[str]) -> str:
    if question.base.family is COX:
        return "ISNI is not applicable to a survival outcome."
    return (
        ""
        if model
        else "No candidate was selected, so there is no coefficient whose sensitivity to measure."
    )


def _isni_step(
    step: int,
    asked: str,
    result: Isni,
    terms: tuple[str, ...],
    limit: float,
    decides: bool,
    lead: str,
) -> Step:
    if not result.n_missing:
        sentence = (
            "No outcome is missing, so ISNI is zero; it says nothing about the missing predictors."
        )
        return Step(step, asked, _INDEX, 0.0, limit, "not applicable", sentence, decides)
    term, size = result.largest(terms)
    word = "insensitive" if size < limit else "sensitive"
    sentence = (
        f"{lead or 'T'}{'t' * bool(lead)}he largest standardized ISNI is {number(size, 2)} "
        f"({term}): the model is {word} to small departures from MAR."
    )
    return Step(step, asked, _INDEX, size, limit, _yes(size < limit), sentence, decides)


def _decision(
    few: bool, random: bool, settled: bool, robust: bool | None, steps: list[Step], imputed: bool
) -> Decision:
    if settled:
        reason = (
            "few rows lack the outcome or a candidate that passed the first screens"
            if few
            else "there is no evidence against values being missing completely at random (MCAR)"
        )
        return Decision(
            "complete_case",
            None,
            f"The complete-case model is the headline result, because {reason}.",
            tuple(steps),
        )
    doubt = "there is evidence against values being missing completely at random (MCAR)"
    if few or random:
        doubt = "complete cases give other estimates than the imputed data do"
    elif steps[1].figure is None:
        doubt = "the data could not be tested for values being missing completely at random (MCAR)"
    caveat = {
        True: "It is insensitive to small departures from that assumption.",
        False: (
            "It is not robust: small departures from that assumption would move it, so read it "
            "with the sensitivity analysis."
        ),
        None: "ISNI cannot judge its sensitivity to that assumption here.",
    }[robust]
    sentence = (
        f"The {'multiply imputed' if imputed else 'weighted'} model is the headline result, "
        f"because {doubt}. It assumes that values are missing at random (MAR). {caveat}"
    )
    return Decision("imputed" if imputed else "weighted", robust, sentence, tuple(steps))


def _best_auxiliaries(table: Table, question: Question, model: list[str]) -> tuple[str, ...]:
    """Unselected candidates most associated with an incomplete variable and its being missing."""
    association = Associations(table)
    incomplete = [
        c for c in table.columns([*question.base.formula.outcomes, *model]) if c.missing_rows.size
    ]
    score = {
        name: max(
            association(name, c.name) * association.with_missingness(name, c) for c in incomplete
        )
        for name in question.candidates
        if name not in model
    }
    return tuple(sorted(score, key=lambda name: (-score[name], name))[:_AUTOMATIC_AUXILIARIES])


def _indirect(imputed: Imputations, question: Question, model: list[str]) -> tuple[Isni, ...]:
    """Each incomplete predictor as an outcome, regressed on the real outcome and the others."""
    found = []
    for column in imputed.table.columns(model if question.base.family is not COX else ()):
        if column.missing_rows.size and column.width == 1:
            others = [
                *question.base.formula.response,
                *(question.variables[n] for n in model if n != column.name),
            ]
            formula = Formula(
                (question.variables[column.name],), tuple((other,) for other in others)
            )
            try:
                regression = Regression.parse(formula, StudyDesign(imputed.table))
                found.append(local_sensitivity(imputed, regression, None, question.thresholds.isni))
            except PybridgeError:
                continue  # It is only shown, and decides nothing.
    return tuple(found)
