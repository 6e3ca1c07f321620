"""`pybridge r install` and `r status`: a private R from conda-forge, with no root and no conda."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from pybridge.errors import RError
from pybridge.rbridge.runtime.location import find_runtime, home, prefix, private_runtime, receipt
from pybridge.rbridge.runtime.session import Session
from pybridge.text import listed

if TYPE_CHECKING:
    from rattler import RepoDataRecord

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
    "lmerTest",
    "geepack",
    "mmrm",
    "emmeans",
    "marginaleffects",
    "rms",
)
_FOR_ISNI = ("nlme", "matrixcalc", "mvtnorm", "formula")
_NEEDED = ("r-base 4.5.*", "python 3.12.*", "pip")
_WANTED = ("rpy2", *(f"r-{name.lower()}" for name in PACKAGES + _FOR_ISNI))
_CRAN = "https://cloud.r-project.org"
_CRAN_TIMEOUT = 180  # seconds


def install(say: Callable[[str], None]) -> None:
    """Safe to interrupt, to repeat, and to run twice at once."""
    try:
        home().mkdir(parents=True, exist_ok=True)
        lock = FileLock(home() / "install.lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            say("Another installation is running; waiting for it.")
            held = lock.acquire()
        with held:
            _install_r(say)
            _install_isni(say)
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
    specs = "\n".join([*_NEEDED, *_WANTED])
    if receipt().exists() and receipt().read_text() == specs and _starts():
        say(f"R is already installed in {prefix()}.")
        return
    say(f"Installing R in {prefix()} (a download of about 500 MB, and 2 GB on disk).")
    lacking = asyncio.run(_download())
    if "rpy2" in lacking:
        lacking.remove("rpy2")
        say("conda-forge has no rpy2 for this platform; getting it from PyPI.")
        _rpy2_from_pypi()
    if not _starts():
        raise RError(
            "R was installed but does not start. Use your own R with pybridge's `r` extra."
        )
    receipt().write_text(specs)
    say("R is installed.")
    if lacking:
        say(
            f"conda-forge lacks {listed(lacking, quote='', most=30)} for this platform. The checks "
            "that need them will say that they did not run."
        )


async def _download() -> list[str]:
    """Install all that this platform has, and return what it lacks."""
    import rattler

    try:
        records, lacking = await solve_available(_NEEDED, _WANTED)
        receipt().unlink(missing_ok=True)
        shutil.rmtree(prefix(), ignore_errors=True)
        await rattler.install(records, prefix(), show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise RError(
            f"R could not be installed from conda-forge: {error}. Run the command again."
        ) from error
    return lacking


async def solve_available(
    needed: Sequence[str], wanted: Sequence[str]
) -> tuple[list[RepoDataRecord], list[str]]:
    """The packages to install, and those of `wanted` that cannot be had with the others."""
    import rattler
    from rattler.exceptions import SolverError

    solve = partial(
        rattler.solve,
        ["conda-forge"],
        gateway=rattler.Gateway(),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with suppress(SolverError):
        return await solve([*needed, *wanted]), []
    specs = list(needed)
    records = await solve(specs)
    for spec in wanted:
        with suppress(SolverError):
            records = await solve([*specs, spec])
            specs.append(spec)
    return records, [spec for spec in wanted if spec not in specs]


def _rpy2_from_pypi() -> None:
    runtime = private_runtime()
    command = [str(runtime.python), "-m", "pip", "install", "--quiet", "rpy2"]
    environment = runtime.environment | {
        "RPY2_CFFI_MODE": "ABI",  # which needs no compiler
        # The user's pip may have these set, for Pythons that are not already private.
        "PIP_USER": "0",
        "PIP_REQUIRE_VIRTUALENV": "0",
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        last_words = " ".join(done.stderr.strip().splitlines()[-1:])
        raise RError(f"rpy2 could not be installed from PyPI: {last_words}")


def _starts() -> bool:
    try:
        with Session(private_runtime()) as session:
            return bool(session.versions(["stats"])["stats"])
    except RError:
        return False


def _install_isni(say: Callable[[str], None]) -> None:
    mirror = os.environ.get("PYBRIDGE_CRAN", _CRAN)
    try:
        with Session(private_runtime(), timeout=_CRAN_TIMEOUT) as session:
            if session.versions(["isni"])["isni"]:
                return
            if mirror and session.call("setup", "install_isni", {"mirror": mirror})["isni"][0]:
                say("The isni package is installed.")
                return
        reason = f"it could not be fetched from {mirror}" if mirror else "PYBRIDGE_CRAN is empty"
    except RError as error:
        reason = str(error)
    say(f"The isni package is not installed ({reason}). ISNI is still checked, in base R.")
