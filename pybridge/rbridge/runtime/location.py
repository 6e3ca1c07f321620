"""Finding an R, with a Python that has rpy2 for it."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_data_path

from pybridge.errors import RError

HOW_TO_GET_R = (
    "Run `pybridge r install` for a private copy (no root needed, about 2 GB), or install your "
    "own R and pybridge's `r` extra."
)


@dataclass(frozen=True)
class Runtime:
    description: str
    python: Path
    environment: dict[str, str]


def home() -> Path:
    return Path(os.environ.get("PYBRIDGE_HOME") or user_data_path("pybridge")).resolve()


def prefix() -> Path:
    return home() / "r"


def receipt() -> Path:
    """Written last, so an interrupted installation never counts as one."""
    return prefix() / "pybridge-installed.txt"


def private_runtime() -> Runtime:
    """It ignores the user's R and Python settings, which belong to other installations."""
    root = prefix()
    windows = sys.platform == "win32"
    python = root / "python.exe" if windows else root / "bin/python"
    folders = [root, root / "Library/bin", root / "Scripts"] if windows else [root / "bin"]
    ignored = ("R_", "PYTHON", "RPY2")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ignored)}
    for key in ("R_LIBS_USER", "R_PROFILE_USER", "R_ENVIRON_USER"):
        environment[key] = str(root / "none")
    environment |= {
        "R_HOME": str(root / "lib/R"),
        "PATH": os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]),
        "PYTHONNOUSERSITE": "1",
    }
    return Runtime(f"private R in {root}", python, environment)


def find_runtime() -> Runtime:
    """The user's own R if rpy2 is installed beside pybridge, unless PYBRIDGE_R is "private"."""
    own = find_spec("rpy2") and (os.environ.get("R_HOME") or shutil.which("R"))
    if own and os.environ.get("PYBRIDGE_R") != "private":
        return Runtime(f"your own R ({own})", Path(sys.executable), dict(os.environ))
    if receipt().exists():
        return private_runtime()
    raise RError(f"R is not available. {HOW_TO_GET_R}")
