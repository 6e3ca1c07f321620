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
        self.last_answered: Job | None = None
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
                self._broken = ""
                self._data = []
                scripts = list(map(str, helper_scripts()))
                self.session.call("setup", "new_workspace", {"scripts": scripts})
            reply = self.evaluate(block(job.setup, job.answer))
        except RError as error:
            if not job.continues:
                self._broken = str(error)
            raise
        self.last_answered = job
        return reply

    def evaluate(self, code: Code) -> Reply:
        """Data are sent when the code first needs them, or needs more of their columns."""
        before = merged(self._data)
        self._data += code.data
        data = merged(self._data)
        loading = []
        frames = {}
        for variable, part in data.items():
            if variable in before and part.names == before[variable].names:
                continue
            positions = range(len(part.names))
            frames[variable] = part.numbers().set_axis(positions, axis=1).add_prefix("v")
            text = f"{variable} <- setNames(._frame{len(frames)}, plain_name(@names))"
            loading += [r(text, names=part.names), part.typing(variable)]
        rendering = Placeholders()
        variables = {id(part.source): variable for variable, part in data.items()}
        source = rendering(block(*loading, code), variables).replace(COMMA, ", ")
        given = {"names": [*rendering.names], "texts": [*rendering.texts], "frames": frames}
        arguments = {"source": source} | {key: value for key, value in given.items() if value}
        return self.session.call("setup", "run_in_workspace", arguments)
