"""Standard streams whose reader may leave early, as `head` does, without ending the run."""

from __future__ import annotations

import errno
import io
import os
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.EINVAL)  # Windows reports the second.


class _Pipe(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
            return len(content)


def outlasting_reader(stream: TextIO | None) -> TextIO:
    """The stream, dropping what nobody reads and escaping what its encoding lacks."""
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)
