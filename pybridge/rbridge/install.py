"""`pybridge r install` and `r status`: a private R from conda-forge, with no root and no conda."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Callable

from filelock import FileLock, Timeout

from pybridge.errors import RError
from pybridge.rbridge.runtime import find_runtime, home, prefix, private_runtime, receipt
from pybridge.rbridge.session import Session

PACKAGES = (
    "mice",
    "naniar",
    "norm",
    "mitml",
    "survival",
    "sandwich",
    "logistf",
    "MASS",
    "nnet",
    "lme4",
    "geepack",
    "mmrm",
    "rms",
)
_FOR_ISNI = ("nlme", "matrixcalc", "mvtnorm", "formula")
_SPECS = (
    "r-base 4.5.*",
    "python 3.12.*",
    "rpy2",
    *(f"r-{name.lower()}" for name in PACKAGES + _FOR_ISNI),
)
_CRAN = "https://cloud.r-project.org"


def install(say: Callable[[str], None]) -> None:
    """Safe to interrupt, to repeat, and to run twice at once."""
    try:
        home().mkdir(parents=True, exist_ok=True)
        lock = FileLock(home() / "install.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say("Another installation is running; waiting for it.")
            lock.acquire()
        try:
            _install_r(say)
            _install_isni(say)
        finally:
            lock.release()
    except OSError as error:
        raise RError(
            f"Cannot install R in {home()}: {error}. Set PYBRIDGE_HOME to another folder."
        ) from error


def status() -> dict[str, str]:
    """Where R is, and the version of it and of each package used; "" for one that is absent."""
    runtime = find_runtime()
    with Session(runtime) as session:
        return {"using": runtime.description} | session.versions([*PACKAGES, "isni"])


def _install_r(say: Callable[[str], None]) -> None:
    wanted = "\n".join(_SPECS)
    if receipt().exists() and receipt().read_text() == wanted and _starts():
        say(f"R is already installed in {prefix()}.")
        return
    say(f"Installing R in {prefix()} (a download of about 500 MB, and 2 GB on disk).")
    asyncio.run(_download())
    if not _starts():
        raise RError(
            "R was installed but does not start. Use your own R with pybridge's `r` extra."
        )
    receipt().write_text(wanted)
    say("R is installed.")


async def _download() -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"], _SPECS, virtual_packages=rattler.VirtualPackage.detect()
        )
        receipt().unlink(missing_ok=True)
        shutil.rmtree(prefix(), ignore_errors=True)
        await rattler.install(records, prefix(), show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise RError(
            f"R could not be installed from conda-forge: {error}. Run the command again."
        ) from error


def _starts() -> bool:
    try:
        with Session(private_runtime()) as session:
            return all(session.versions(PACKAGES).values())
    except RError:
        return False


def _install_isni(say: Callable[[str], None]) -> None:
    mirror = os.environ.get("PYBRIDGE_CRAN", _CRAN)
    try:
        with Session(private_runtime(), timeout=180) as session:
            if session.versions(["isni"])["isni"]:
                return
            if mirror and session.call("setup", "install_isni", {"mirror": mirror})["isni"][0]:
                say("The isni package is installed.")
                return
        reason = f"it could not be fetched from {mirror}" if mirror else "PYBRIDGE_CRAN is empty"
    except RError as error:
        reason = str(error)
    say(f"The isni package is not installed ({reason}). ISNI is still checked, in base R.")
