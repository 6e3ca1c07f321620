"""Running one job many times, when some runs may fail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pybridge.errors import PybridgeError
from pybridge.parallel import Progress, Workers

Value = TypeVar("Value")


@dataclass(frozen=True)
class Failure:
    reason: str


def attempt(job: Callable[..., Value], *arguments: Any) -> Value | Failure:
    """Random data can defeat a model. Any other error is a fault, and is raised."""
    try:
        return job(*arguments)
    except (PybridgeError, np.linalg.LinAlgError) as error:
        return Failure(str(error))


def run_replicates(
    task: str, job: Callable[[int], Value], count: int, workers: Workers, progress: Progress
) -> list[Value]:
    runs = []
    progress(task, 0, count)
    for run in workers.map(job, range(count), processes=True):
        runs.append(run)
        progress(task, len(runs), count)
    return runs


def tally(runs: Iterable[Value | Failure]) -> tuple[list[Value], Counter[str]]:
    """The runs that succeeded, and how many failed for each reason."""
    runs = list(runs)
    failures = Counter(run.reason for run in runs if isinstance(run, Failure))
    return [run for run in runs if not isinstance(run, Failure)], failures


def commonest(failures: Counter[str]) -> str:
    return f"Most often: {failures.most_common(1)[0][0]}"
