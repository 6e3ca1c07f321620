"""Writing outputs whole or not at all, reading TOML, and finding the shipped files."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import shutil
import stat
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pybridge.errors import DataError, PybridgeError

PathLike = str | os.PathLike[str]


FIGURE_ENDINGS = (".pdf", ".svg", ".png")
TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".dta")
IMPUTATIONS_ENDING = ".pbi"
COMPANION = "codebook of an export"
# How the outputs that nobody edits begin. Any other is known by its receipt.
_OPENINGS = {
    "report": rb"\s*<!doctype html>.*default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "JSON result": rb'\{\s+"format_version": \d+,\s',
    "imputations file": rb'PK.{28}manifest\.json\{\s+"format": "pybridge-imputations"',
}


def shipped(folder: str) -> Path:
    """`templates` or `r_scripts`: inside an installed package, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_toml(file: Path, name: PathLike, kind: str) -> dict[str, Any]:
    """A plan or a codebook, with or without the byte order mark that Windows editors add."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"'{name}' cannot be read as a {kind} in TOML (UTF-8): {reason}") from error


def require_writable(
    path: PathLike, source: PathLike | None = None, *, kind: str | None = None, force: bool = False
) -> Path:
    """The file that `path` leads to, if an output of this `kind` may be written there.

    It may replace an earlier output of its kind; anything else only by force; `source` never.
    """
    target = Path(path).expanduser().resolve()
    if source and target.exists() and Path(source).exists() and target.samefile(source):
        raise PybridgeError(f"'{path}' is the input file; choose another name for the output.")
    if not target.parent.is_dir():
        raise PybridgeError(f"Cannot write '{path}': its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise PybridgeError(f"Cannot write '{path}': its folder is read-only.")
    if target.exists() and not target.is_file():
        raise PybridgeError(f"Cannot write '{path}': a folder or a device has that name.")
    if target.exists() and not force and (reason := _why_kept(target, kind)):
        raise PybridgeError(
            f"'{path}' exists, and {reason}. Choose another name, or replace it with --force "
            "(force=True in Python)."
        )
    return target


def require_new_folder(path: PathLike) -> None:
    if Path(path).expanduser().exists():
        raise PybridgeError(f"'{path}' exists already; name a new folder.")
    require_writable(path)


@contextmanager
def atomic(
    path: PathLike, source: PathLike | None = None, *, kind: str | None = None, force: bool = False
) -> Iterator[Path]:
    """A scratch path for a file or folder, which takes the name `path` once the block succeeds."""
    target = require_writable(path, source, kind=kind, force=force)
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
    if kind and kind not in _OPENINGS:
        _keep_receipt(target, kind)


def companion_of(table: Path) -> Path:
    """Where an export keeps what its format cannot: types, labels and the order of levels."""
    return table.with_name(f"{table.name}.toml")


def digest_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _why_kept(file: Path, kind: str | None) -> str | None:
    status = file.stat()
    if not (status.st_mode & stat.S_IWUSR and os.access(file, os.R_OK | os.W_OK)):
        return "is read-only"
    if status.st_size == 0 or (kind and _is_output(file, kind)):
        return None
    return f"is not an unchanged {kind or 'output'} from an earlier run"


def _is_output(file: Path, kind: str) -> bool:
    if kind not in _OPENINGS:
        return _receipt(file, kind).exists()
    with file.open("rb") as content:
        return bool(re.match(_OPENINGS[kind], content.read(1000), re.DOTALL))


def _receipt(file: Path, kind: str) -> Path:
    """An empty file named for an output's kind and content, since a table cannot carry a mark."""
    from platformdirs import user_cache_path

    return user_cache_path("pybridge") / "written" / f"{kind} {digest_of(file)}"


def _keep_receipt(file: Path, kind: str) -> None:
    with suppress(OSError):  # Without it, the next run asks for --force.
        receipt = _receipt(file, kind)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
