"""One R for all the tests of a process, since starting it costs far more than most checks do."""

from contextlib import ExitStack, contextmanager

from pybridge.rbridge.runtime.location import find_runtime
from pybridge.rbridge.runtime.session import TIMEOUT, Session

# A check that forgets a variable or a library() must not find one left by an earlier test.
_FORGET = """
forget <- function() {
  start <- getOption("at_start", list(search = search(), folder = getwd()))
  options(at_start = start)
  for (name in setdiff(search(), start$search)) detach(name, character.only = TRUE, force = TRUE)
  rm(list = setdiff(ls(globalenv(), all.names = TRUE), ".helpers"), envir = globalenv())
  setwd(start$folder)
  list(done = 1)
}
"""


class SharedR(ExitStack):
    """Raises RError if there is no R."""

    def __init__(self, folder):
        super().__init__()
        self._session = self.enter_context(Session())
        self._script = folder / "forget.R"
        self._script.write_text(_FORGET, encoding="utf-8")

    @contextmanager
    def session(self, *, timeout=TIMEOUT):
        """Stands in for `Session`. A test that asks for another R or time limit gets its own."""
        if timeout != TIMEOUT or find_runtime().description != self._session.runtime.description:
            with Session(timeout=timeout) as own:
                yield own
        else:
            self._session.call(self._script, "forget", {})
            yield self._session
