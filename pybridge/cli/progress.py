"""Progress on stderr: a bar on a terminal, and otherwise a few plain lines."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pybridge.parallel import Progress

_MANY = 20  # parts, from which a task gets a count and a time estimate
_QUIET = 5.0  # seconds between plain lines, at least


class _Clock:
    """Times a task from its first finished part, so that starting the workers does not count."""

    def __init__(self) -> None:
        self.task = ""
        self.first = 0
        self.start = self.said = 0.0

    def describe(self, task: str, done: int, total: int) -> str:
        now = time.monotonic()
        if task != self.task or not self.first:
            self.task = task
            self.first = done
            self.start = now
        if total < _MANY or done < self.first + 3:
            return ""
        left = (now - self.start) / (done - self.first) * (total - done)
        words = f"{left:.0f} s" if left < 100 else f"{left / 60:.0f} min"
        return f": {done:,} of {total:,}, about {words} left"

    def print(self, task: str, done: int, total: int) -> None:
        fresh = task != self.task
        estimate = self.describe(task, done, total)
        now = time.monotonic()
        if fresh:
            click.echo(f"{task} ...", err=True)
            self.said = now - _QUIET + 1
        elif estimate and done < total and now - self.said > max(_QUIET, (now - self.start) / 4):
            click.echo(task + estimate, err=True)
            self.said = now


@contextmanager
def progress() -> Iterator[Progress]:
    clock = _Clock()
    if not sys.stderr.isatty():
        yield clock.print
        return
    from rich.console import Console
    from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    words = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), words, BarColumn(), TimeElapsedColumn()
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        line = bar.add_task("", total=None)
        yield lambda task, done, total: bar.update(
            line, description=task + clock.describe(task, done, total), completed=done, total=total
        )
