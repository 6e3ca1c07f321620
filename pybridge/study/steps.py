"""The record of steps 4 to 8: each question, its answer, and the conclusion in words.

Nothing is decided here, and nothing that decides reads this record.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from pybridge.errors import ModelError
from pybridge.screens.isni.glm import Isni
from pybridge.screens.little import McarTest
from pybridge.study.agreement import Agreement
from pybridge.text import listed, number, p_text

_ANSWERS = {True: "yes", False: "no", None: "not tested"}
_MCAR = "values being missing completely at random (MCAR)"
_INSENSITIVE = 6, "Is the model insensitive to departures from MAR?"
_WITH_AUXILIARIES = 7, "Is it insensitive with auxiliaries?"
_INDEX = "largest standardized ISNI"
_ROBUSTNESS = {
    True: "It is insensitive to small departures from that assumption.",
    False: "It is not robust: small departures from that assumption would move it, so read it "
    "with the sensitivity analysis.",
    None: "ISNI cannot judge its sensitivity to that assumption here.",
}
NOTHING_MISSING = "Nothing is missing, so this is the ordinary analysis of all rows."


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


def incomplete_step(share: float, limit: float, few: bool) -> Step:
    sentence = (
        f"{share:.1%} of rows lack the outcome or a candidate that passed the first screens, "
        f"{'no more' if few else 'more'} than the {limit:.0%} that may be ignored."
    )
    question = "Are few rows incomplete?"
    return Step(4, question, "incomplete rows", share, limit, _ANSWERS[few], sentence, True)


def mcar_step(test: McarTest | ModelError, limit: float, mcar: bool | None, decides: bool) -> Step:
    if isinstance(test, ModelError):
        sentence = f"Little's test could not be computed, so MCAR is not assumed. {test}"
    elif test.patterns == 1:
        sentence = "Those columns and the auxiliaries are complete, so there is nothing to test."
    elif test.p_value is None:
        sentence = test.verdict(limit)
    else:
        sentence = (
            f"Little's test gives chi-square {number(test.statistic, 4)} on {test.df:,} df, "
            f"{test.p_words}. {test.verdict(limit)}"
        )
    p = test.p_value if isinstance(test, McarTest) else None
    question = "Could it be missing completely at random?"
    return Step(5, question, "p of Little's test", p, limit, _ANSWERS[mcar], sentence, decides)


def agreement_step(found: Agreement | ModelError | None, limit: float, agrees: bool | None) -> Step:
    step = partial(Step, 5, "Do the imputed data agree?", "p of the largest difference")
    if isinstance(found, ModelError):
        return step(None, limit, _ANSWERS[None], f"The two could not be compared. {found}", False)
    if found is None:
        return step(None, limit, _ANSWERS[None], "The two have no coefficient in common.", False)
    sentence = (
        f"Fitted to the imputations, the same model differs most in {found.term}: "
        f"{number(found.imputed)} against {number(found.complete)} on complete cases "
        f"({p_text(found.p_value, 'p')}). That is {'within what' if agrees else 'more than'} "
        "chance allows."
    )
    return step(found.p_value, limit, _ANSWERS[agrees], sentence, True)


def no_isni_step(reason: ModelError, limit: float, decides: bool) -> Step:
    return Step(*_INSENSITIVE, _INDEX, None, limit, "not applicable", str(reason), decides)


def isni_step(
    index: Isni,
    terms: tuple[str, ...],
    robust: bool | None,
    decides: bool,
    added: tuple[str, ...] = (),
) -> Step:
    step = partial(Step, *(_WITH_AUXILIARIES if added else _INSENSITIVE), _INDEX)
    if not index.n_missing:
        sentence = (
            "No outcome is missing, so ISNI is zero; it says nothing about the missing predictors."
        )
        return step(0.0, index.threshold, "not applicable", sentence, decides)
    term, size = index.largest(terms)
    opening = f"With {listed(added, quote='')} added, the" if added else "The"
    sentence = (
        f"{opening} {_INDEX} is {number(size, 2)} ({term}): the model is "
        f"{'insensitive' if robust else 'sensitive'} to small departures from MAR."
    )
    return step(size, index.threshold, _ANSWERS[robust], sentence, decides)


def for_complete_cases(few: bool) -> str:
    reason = f"there is no evidence against {_MCAR}"
    if few:
        reason = "few rows lack the outcome or a candidate that passed the first screens"
    return f"The complete-case model is the headline result, because {reason}."


def for_stage_two(pooled: bool, mcar: bool | None, agrees: bool | None, robust: bool | None) -> str:
    if agrees is False:
        doubt = "complete cases give other estimates than the imputed data do"
    elif mcar is None:
        doubt = f"the data could not be tested for {_MCAR}"
    else:
        doubt = f"there is evidence against {_MCAR}"
    return (
        f"The {'multiply imputed' if pooled else 'weighted'} model is the headline result, because "
        f"{doubt}. It assumes that values are missing at random (MAR). {_ROBUSTNESS[robust]}"
    )
