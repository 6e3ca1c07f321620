"""A piece of R code, with the native figures that its answer must match."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pybridge.numerics.linalg import Array
from pybridge.rbridge.code import NOTHING, Code, Data
from pybridge.rbridge.tolerances import TOLERANCES

MAX_CELLS = 50_000_000  # sent to R for one check, times the cost of working on each
Reply = dict[str, Any]


@dataclass(frozen=True)
class Expected:
    """The native side of one vector that R returns under `key`."""

    key: str
    labels: Sequence[str]
    native: Array
    tolerance: Callable[[Reply], Array]
    compared: ArrayLike = True
    """False where the two sides differ by a documented convention."""
    may_be_absent: bool = False
    """Whether NaN is an answer, as for a tipping point beyond the grid."""

    def positions(self) -> list[int]:
        return np.flatnonzero(np.broadcast_to(self.compared, self.native.shape)).tolist()


def precision(kind: str, reply: Reply) -> float:
    """That of the method, plus how far R says that its fits are from their optimum."""
    from_optimum = 0 if kind == "exact" else reply.get("precision", [0])[0]
    return TOLERANCES[kind] + 2 * from_optimum


def expect(
    key: str,
    labels: Sequence[str],
    native: ArrayLike,
    kind: str,
    floor: ArrayLike = 0.0,
    where: ArrayLike = True,
) -> Expected:
    """To within that kind's precision, relative to the value or to `floor` if that is larger."""
    values = np.atleast_1d(np.asarray(native, float))
    size = np.fmax(np.where(np.isinf(values), 0, np.abs(values)), floor)
    return Expected(key, labels, values, lambda reply: precision(kind, reply) * size, where)


@dataclass(frozen=True)
class Job:
    reference: str
    """The R package; none for a part of the result that no check covers."""
    title: str
    setup: Code = NOTHING
    answer: Code = NOTHING
    expected: Sequence[Expected] = ()
    headline: bool = True
    """Whether these figures are among those that the result exists to give."""
    continues: bool = False
    """It uses the variables of the last job that does not, and of those between."""
    cost: float = 1.0
    """For each cell, in fits of a GLM."""
    why_not: str = ""
    conventions: tuple[str, ...] = ()
    """Where R is asked to leave its defaults, because we differ from them on purpose."""
    fault: str = ""
    """A known fault of the reference that applies to this input."""
    vouched_by: str = ""
    """The title of a job that must agree before `fault` may explain a difference."""
    without_fault: Code | None = None
    """Or another answer, free of that fault, which must agree."""
    beside: pd.DataFrame | None = None
    """Our term, estimate and std_error, if R's are only shown beside them and get no verdict."""

    @property
    def data(self) -> list[Data]:
        return [*self.setup.data, *self.answer.data]


def not_covered(what: str, *, headline: bool = False) -> Job:
    return Job("", what, headline=headline)


def within(part: str, jobs: Iterable[Job], *, headline: bool = True) -> Iterator[Job]:
    """The jobs of one part of a larger result."""
    for job in jobs:
        title = ", ".join(filter(None, [part, job.title]))
        vouched_by = f"{part}, {job.vouched_by}" if part and job.vouched_by else job.vouched_by
        yield replace(job, title=title, vouched_by=vouched_by, headline=headline and job.headline)


def aside(jobs: Iterable[Job]) -> Iterator[Job]:
    return within("", jobs, headline=False)
