"""Writing outputs whole or not at all, and finding the files shipped with the package."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pybridge.errors import PybridgeError

PathLike = str | os.PathLike[str]


FIGURE_ENDINGS = (".pdf", ".svg", ".png")


def shipped(folder: str) -> Path:
    """`templates` or `r_scripts`: inside an installed package, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def require_writable(path: PathLike, source: PathLike | None = None) -> Path:
    """The file that `path` leads to, unless it is the input `source` or cannot be written."""
    target = Path(path).expanduser().resolve()
    if source and target.exists() and Path(source).exists() and target.samefile(source):
        raise PybridgeError(f"'{path}' is the input file; choose another name for the output.")
    if not target.parent.is_dir():
        raise PybridgeError(f"Cannot write '{path}': its folder does not exist.")
    if target.exists() and not target.is_file():
        raise PybridgeError(f"Cannot write '{path}': a folder or a device has that name.")
    return target


def require_new_folder(path: PathLike) -> None:
    if Path(path).expanduser().exists():
        raise PybridgeError(f"'{path}' exists already; name a new folder.")
    require_writable(path)


@contextmanager
def atomic(path: PathLike, source: PathLike | None = None) -> Iterator[Path]:
    """A scratch path for a file or folder, which takes the name `path` once the block succeeds."""
    target = require_writable(path, source)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise PybridgeError(f"Cannot write '{path}': {error.strerror or error}.") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()
