"""A call to R, with the native figures that its answer must match."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Problem
from pybridge.rbridge.tolerances import TOLERANCES

MAX_CELLS = 50_000_000  # sent to R in one call


@dataclass(frozen=True)
class Expected:
    """The native side of one vector that R returns under `key`."""

    key: str
    labels: Sequence[str]
    native: Array
    tolerance: Array | Callable[[dict[str, Any]], Array]
    compared: ArrayLike = True
    """False where the two sides differ by a documented convention."""

    def positions(self) -> list[int]:
        return np.flatnonzero(np.broadcast_to(self.compared, self.native.shape)).tolist()


def expect(
    key: str,
    labels: Sequence[str],
    native: ArrayLike,
    kind: str,
    floor: ArrayLike = 0.0,
    where: ArrayLike = True,
) -> Expected:
    """To within a tolerance of the table, relative to the value or to `floor` if that is larger."""
    values = np.atleast_1d(np.asarray(native, float))
    size = np.fmax(np.where(np.isinf(values), 0, np.abs(values)), floor)
    return Expected(key, labels, values, TOLERANCES[kind] * size, where)


@dataclass(frozen=True)
class Job:
    reference: str
    """The R package."""
    title: str
    script: str = ""
    function: str = ""
    arguments: Callable[[], dict[str, Any]] = dict
    """Numbers and our own words only: no text of the user's reaches a script."""
    expected: Sequence[Expected] = field(default_factory=list)
    cells: int = 0
    why_not: str = ""
    fault: str = ""
    """A known fault of the reference that applies to this input."""
    fault_size: float = np.inf
    """The most that it can explain, in tolerances."""
    vouched_by: str = ""
    """The title of a job that must agree before `fault` may explain a difference."""
    without_fault: Mapping[str, Any] | None = None
    """Or further arguments that switch the fault off, with which R must agree."""
    columns: Sequence[str] = ()
    """The user's names of the columns sent, where a later job needs their positions."""


def within(part: str, jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        yield replace(
            job,
            title=f"{part}, {job.title}",
            vouched_by=job.vouched_by and f"{part}, {job.vouched_by}",
        )


def safe_frame(prefix: str, columns: ArrayLike) -> pd.DataFrame:
    values = np.asarray(columns, float)
    return pd.DataFrame(values.T, columns=[f"{prefix}{j + 1}" for j in range(len(values))])


def model_frame(sample: Sample, estimable: Array) -> pd.DataFrame:
    """Every data set of a sample, stacked, with the columns that `common.R` describes."""
    parts = (
        problem_frame(sample.problem(range(draw, draw + 1)), estimable).assign(
            imputation=draw + 1.0
        )
        for draw in range(sample.source.m)
    )
    return pd.concat(parts, ignore_index=True)


def problem_frame(problem: Problem, estimable: Array) -> pd.DataFrame:
    others = {"y": problem.y[0], "w": problem.weights[0]}
    others["offset"] = 0 * others["w"] if problem.offset is None else problem.offset[0]
    others |= {} if problem.time is None else {"time": problem.time[0]}
    return safe_frame("x", problem.x[0, estimable]).assign(**others)


def model_cells(sample: Sample) -> int:
    return sample.source.m * len(sample.rows) * (len(sample.design.names) + 4)
