"""The three ways to model repeated measures, as the user specifies them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from pybridge.errors import DataError, require_known
from pybridge.numerics.gee import CORRELATIONS
from pybridge.numerics.structures import MARGINAL

_SPELLINGS = {"cs": "compound_symmetry", "us": "unstructured", "ar(1)": "ar1"}


def _spelt(name: str) -> str:
    name = str(name).lower().replace(" ", "_")
    return _SPELLINGS.get(name, name)


@dataclass(frozen=True)
class GEE:
    """A population-average model with robust errors, as geepack::geeglm. Biased under MAR dropout.

    correlation: independence, exchangeable, ar1 or unstructured. The last two need `time`.

    >>> model = pb.GEE("id", "visit", correlation="ar1")
    >>> pb.fit("score ~ arm * visit", pb.demo_trial(), model=model).terms[-1]
    'arm[placebo]:visit'
    """

    id: str
    time: str | None = None
    _: KW_ONLY
    correlation: str = "exchangeable"

    def __post_init__(self) -> None:
        object.__setattr__(self, "correlation", _spelt(self.correlation))
        require_known(self.correlation, CORRELATIONS, "working correlation")
        if self.time is None and self.correlation in ("ar1", "unstructured"):
            raise DataError(
                f"The {self.correlation} correlation needs the column of visits: give time."
            )

    @property
    def structure(self) -> str:
        return self.correlation


@dataclass(frozen=True)
class Mixed:
    """Random effects for each subject, as lme4's lmer or, for a binary outcome, glmer.

    random: "~ 1" for an intercept, "~ time" to add a slope. A logistic model takes "~ 1" only.

    >>> model = pb.Mixed("id", random="~ 1")
    >>> pb.fit("score ~ arm * visit", pb.demo_trial(), model=model).terms[-1]
    'arm[placebo]:visit'
    """

    id: str
    time: str | None = None
    _: KW_ONLY
    random: str = "~ 1"
    reml: bool = True
    structure: ClassVar[str] = "random effects"


@dataclass(frozen=True)
class MMRM:
    """A linear model with a covariance matrix over the visits, as mmrm::mmrm.

    covariance: unstructured, compound_symmetry, ar1, or common_variance (one variance and any
    correlations, which the isni package calls UN).

    >>> model = pb.MMRM("id", "visit")
    >>> pb.fit("score ~ arm * visit", pb.demo_trial(), model=model).terms[-1]
    'arm[placebo]:visit'
    """

    id: str
    time: str
    _: KW_ONLY
    covariance: str = "unstructured"
    reml: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "covariance", _spelt(self.covariance))
        require_known(self.covariance, MARGINAL, "covariance")

    @property
    def structure(self) -> str:
        return self.covariance


Repeated = GEE | Mixed | MMRM
