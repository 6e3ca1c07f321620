import gc
import os
import shutil

import pytest
from click.testing import CliRunner

from pybridge.cli import cli
from pybridge.errors import RError
from pybridge.rbridge.runtime.location import HOW_TO_GET_R
from tests.shared_r import SharedR


def pytest_collection_finish():
    """Spares the garbage collector from going through every imported library again and again."""
    gc.freeze()


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_r(tmp_path_factory):
    """None if there is no R. It starts at its first call."""
    try:
        shared = SharedR(tmp_path_factory.mktemp("r"))
    except RError:
        yield None
        return
    with shared:
        yield shared


@pytest.fixture(autouse=True)
def reuse_r(request, shared_r, monkeypatch):
    if shared_r is not None and not request.node.get_closest_marker("fresh_r"):
        monkeypatch.setattr("pybridge.rbridge.checking.Session", shared_r.session)
        monkeypatch.setattr("pybridge.rbridge.mids.Session", shared_r.session)


@pytest.fixture
def r(shared_r, tmp_path_factory):
    """Runs the body of an R function, with keyword arguments as its data."""
    if shared_r is None:
        absent(f"R is not available. {HOW_TO_GET_R}")
    script = tmp_path_factory.getbasetemp() / "test.R"

    def run(body, **arguments):
        script.write_text(
            f"test <- function({', '.join(arguments)}) {{\n{body}\n}}", encoding="utf-8"
        )
        with shared_r.session() as session:
            return session.call(script, "test", arguments)

    return run


@pytest.fixture(scope="module")
def browser():
    """While it lasts, Playwright's event loop stops the installer's tests from starting theirs."""
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        absent("Chromium is not on PATH; install it, or name it in CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `pybridge` in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(autouse=True, scope="session")
def cache_of_its_own(tmp_path_factory):
    """Outputs leave a receipt in the user's cache folder."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="session")
def one_worker_by_default():
    """The tests themselves fill the cores. Those about workers ask for more by number."""
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
