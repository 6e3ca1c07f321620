"""Seeds, and one map over workers whose results do not depend on how many there are."""

from __future__ import annotations

import math
import secrets
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from pybridge.errors import require_whole
from pybridge.scheduler import Scheduler, connected

Item = TypeVar("Item")
Value = TypeVar("Value")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many parts are finished and how many there are."""


_THREADED_ROWS = 20_000


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def settle_seed(seed: int | None) -> int:
    """The seed given, or a fresh one for the result to record."""
    if seed is None:
        return secrets.randbelow(10**9)
    require_whole(seed, "seed", 0)
    return int(seed)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrices are thin: threads pay across chains, not inside one product."""
    return _controller().limit(limits=1, user_api="blas")


@dataclass(frozen=True)
class Workers:
    count: int = 1
    cluster: Scheduler | None = None

    def local(self, rows: int) -> Workers:
        """For fits too short to send anywhere. On few rows, threads only contend for Python."""
        return Workers(self.count) if rows >= _THREADED_ROWS else ALONE

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item], *, processes: bool = False
    ) -> Iterator[Value]:
        """`function`, which holds the data, of each item in order. Items carry their own seeds.

        Threads suit long NumPy calls; `processes` suit work that is mostly Python.
        """
        count = min(self.count, len(items))
        with one_blas_thread():
            if self.cluster:
                yield from self.cluster.map(_on_one_thread, function, items)
            elif count <= 1:
                yield from map(function, items)
            else:
                yield from _in_parallel(function, items, count, processes)


ALONE = Workers()


@contextmanager
def open_workers(workers: int | None, scheduler: str | None = None) -> Iterator[Workers]:
    """The number given, or every core this process may use; and a Dask cluster, if one is named."""
    if workers is None:
        from joblib import cpu_count

        workers = cpu_count()
    require_whole(workers, "workers", 1)
    connection = connected(scheduler) if scheduler else nullcontext()
    with one_blas_thread(), connection as cluster:
        yield Workers(workers, cluster)


def _in_parallel(
    function: Callable[[Item], Value], items: Sequence[Item], count: int, processes: bool
) -> Iterator[Value]:
    from joblib import Parallel, delayed

    options: dict[str, Any] = {"backend": "threading"}
    if processes:  # Ctrl-C is the parent's to handle.
        options = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        function = partial(_on_one_thread, function)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* tasks", module="joblib")
        yield from Parallel(count, return_as="generator", **options)(map(delayed(function), items))


def _on_one_thread(function: Callable[[Item], Value], item: Item) -> Value:
    with one_blas_thread():
        return function(item)


def batches(count: int, most: int) -> list[range]:
    """0..count-1 in near-equal runs of at most `most`: one, or an even number for two cores."""
    parts = math.ceil(count / max(1, most))
    if parts > 1:
        parts = min(count, parts + parts % 2)
    return [range(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
