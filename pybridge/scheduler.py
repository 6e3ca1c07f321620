"""Running a map on a Dask cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from pybridge.errors import PybridgeError
from pybridge.version import __version__

PATIENCE = 30.0  # seconds to wait for a scheduler, or for any worker at all


class Scheduler:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent: dict[object, Any] = {}

    def map(
        self, call: Callable[[Any, Any], Any], function: object, items: Sequence[Any]
    ) -> Iterator[Any]:
        """`call(function, item)` for each item. `function` is sent once, however often it is used.

        It goes as a task, so the scheduler keeps it and can give it to a replacement worker.
        """
        import cloudpickle

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if function not in self._sent:
                content = cloudpickle.dumps(function)
                self._sent[function] = self.client.submit(cloudpickle.loads, content, pure=False)
            shared = [self._sent[function]] * len(items)
            futures = self.client.map(call, shared, items, pure=False)
        try:
            yield from map(self._result, futures)
        finally:
            if self.client.status == "running":
                self.client.cancel(futures)

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(PATIENCE)
            except TimeoutError:
                self.client.wait_for_workers(1, PATIENCE)


@contextmanager
def connected(address: str) -> Iterator[Scheduler]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise PybridgeError("A scheduler needs Dask: install the `cluster` extra.") from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise PybridgeError(f"No Dask scheduler answers at {address}: {error}") from error
    try:
        client.wait_for_workers(1, PATIENCE)
        versions = client.run(version, "pybridge-stats", on_error="return").values()
        if set(versions) != {__version__}:
            raise PybridgeError(f"Every worker at {address} needs pybridge {__version__}.")
        yield Scheduler(client)
    except (OSError, KilledWorker, FutureCancelledError) as error:
        raise PybridgeError(f"The cluster at {address} failed: {error}") from error
    finally:
        client.close()
