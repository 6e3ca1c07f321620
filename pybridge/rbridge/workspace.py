"""Running jobs in R one after another, as the lines of a script."""

from __future__ import annotations

from pathlib import Path

from pybridge.errors import RError
from pybridge.files import shipped
from pybridge.rbridge.code import COMMA, Code, Data, Placeholders, block, merged, r
from pybridge.rbridge.jobs import Job, Reply
from pybridge.rbridge.runtime.session import Session

_NOT_FOR_CHECKS = ("setup", "mids")


def helper_scripts() -> list[Path]:
    """common.R first, since it sets up the others."""
    paths = (p for p in shipped("r_scripts").glob("*.R") if p.stem not in _NOT_FOR_CHECKS)
    return sorted(paths, key=lambda path: (path.stem != "common", path.stem))


class Workspace:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.ran: Job | None = None
        """The last job that gave an answer."""
        self._broken = ""
        """Why no job can continue from the last that did not."""
        self._data: list[Data] = []

    def skip(self, job: Job) -> None:
        if not job.continues:
            self._broken = f"It needs the R package {job.reference}."

    def run(self, job: Job) -> Reply:
        if job.continues and self._broken:
            raise RError(self._broken)
        try:
            if not job.continues:
                self._broken, self._data = "", []
                self.session.call(
                    "setup", "new_workspace", {"scripts": [*map(str, helper_scripts())]}
                )
            reply = self.evaluate(block(job.setup, job.answer))
        except RError as error:
            self._broken = self._broken if job.continues else str(error)
            raise
        self.ran = job
        return reply

    def evaluate(self, code: Code) -> Reply:
        """Data are sent when the code first needs them, or needs more of their columns."""
        before = merged(self._data)
        self._data += code.data
        data = merged(self._data)
        fresh = {v: d for v, d in data.items() if v not in before or d.names != before[v].names}
        loading = []
        for number, (variable, part) in enumerate(fresh.items(), 1):
            text = f"{variable} <- setNames(._frame{number}, plain_name(@names))"
            loading += [r(text, names=part.names), part.typing(variable)]
        rendering = Placeholders()
        source = rendering(block(*loading, code), {id(d.source): v for v, d in data.items()})
        source = source.replace(COMMA, ", ")
        frames = {
            v: d.numbers().set_axis(range(len(d.names)), axis=1).add_prefix("v")
            for v, d in fresh.items()
        }
        given = {"names": [*rendering.names], "texts": [*rendering.texts], "frames": frames}
        arguments = {"source": source} | {key: value for key, value in given.items() if value}
        return self.session.call("setup", "run_in_workspace", arguments)
