import os
import shutil

import pytest
from click.testing import CliRunner

from pybridge.cli import cli
from pybridge.errors import RError
from pybridge.rbridge.runtime.session import Session


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def r(tmp_path_factory):
    """Runs the body of an R function, with keyword arguments as its data."""
    try:
        session = Session()
    except RError as error:
        absent(str(error))
    script = tmp_path_factory.mktemp("r") / "test.R"

    def run(body, **arguments):
        script.write_text(
            f"test <- function({', '.join(arguments)}) {{\n{body}\n}}", encoding="utf-8"
        )
        return session.call(script, "test", arguments)

    with session:
        yield run


@pytest.fixture(scope="session")
def browser():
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
