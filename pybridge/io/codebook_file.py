"""The codebook as a TOML file: writing it, and reading it back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pybridge.data.declarations import DECLARABLE, EVERY_COLUMN, numbers_among, spell
from pybridge.errors import DataError, require_known
from pybridge.files import PathLike, read_toml
from pybridge.io.redcap import read_dictionary
from pybridge.io.statements import Statement
from pybridge.text import commented

FORMAT = "pybridge-codebook"
VERSION = 1
LAYOUT = ("sheet", "delimiter", "header", "footer", "decimal", "encoding", "catalog")
_UNDECIDED = ("codes", "constant", "empty", "sparse", "imputed")  # types that leave it to the data
_COMMENT_WIDTH = 96
_FILE_KEYS = ("format", "format_version", "sha256", *LAYOUT, "missing", "independent", "columns")
_VALUE_KEYS = ("missing", "real", "suspect")
_COLUMN_KEYS = ("type", "label", "levels", *_VALUE_KEYS)
# What a key holds, as a type and in words. Any other holds text.
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("format_version", "footer"), (int, "a whole number")),
    **dict.fromkeys(_VALUE_KEYS, (list, "a list of numbers or words in quotes")),
    "sheet": (str | int, "text or a number"),
    "header": (int | list, "a row's number, or a list of them"),
    "independent": (bool, "true or false"),
    "levels": (list | dict, "a list, or a table of codes and their labels"),
    "columns": (dict, "a table"),
}


@dataclass(frozen=True)
class Entry:
    """One column. Comments are for the reader alone."""

    type: str = ""
    label: str = ""
    levels: list[str] | dict[str, str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    real: list[str] = field(default_factory=list)
    suspect: list[str] = field(default_factory=list)
    comments: tuple[str, ...] = ()


def codebook_text(
    comments: Iterable[str], settings: Mapping[str, Any], entries: Mapping[str, Entry]
) -> str:
    lines = commented(comments, _COMMENT_WIDTH)
    for key, value in {"format": FORMAT, "format_version": VERSION, **settings}.items():
        lines.append(_line(key, value))
    for name, entry in entries.items():
        lines += ["", f"[columns.{_key(name)}]", *commented(entry.comments, _COMMENT_WIDTH)]
        lines += [_line(key, value) for key in _COLUMN_KEYS if (value := getattr(entry, key))]
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    import tomlkit

    return tomlkit.key(name).as_string()


def _line(key: str, value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        pairs = (_line(_key(code), label) for code, label in value.items())
        return f"{key} = {{ {', '.join(pairs)} }}"
    if isinstance(value, list) and key in _VALUE_KEYS:
        value = list(map(_unquoted, value))
    return f"{key} = {tomlkit.item(value).as_string()}"


def _unquoted(word: str) -> str | float:
    """A number, where that keeps its spelling."""
    for number in numbers_among([word]):
        if spell(number) == word:
            return int(number) if number.is_integer() else number
    return word


def load_codebook(path: PathLike | None) -> Statement:
    """From a file of ours or, by its ending, from a REDCap data dictionary. None says nothing."""
    if not path:
        return Statement()
    if not isinstance(path, str | os.PathLike):
        raise DataError("Give the codebook as a file. The result of pb.codebook has save(path).")
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise DataError(f"There is no codebook '{path}'.")
    if file.suffix.lower() in (".csv", ".xlsx"):
        return read_dictionary(file)
    content = _content(file)
    layout = {key: content[key] for key in LAYOUT if key in content}
    if "catalog" in layout:
        layout["catalog"] = str(file.parent / layout["catalog"])
    codebook = Statement(independent=content.get("independent"), layout=layout, source=str(file))
    if content.get("missing"):
        codebook.missing[EVERY_COLUMN] = list(map(spell, content["missing"]))
    for name, entry in content.get("columns", {}).items():
        _require_keys(entry, _COLUMN_KEYS, f"the codebook's column '{name}'")
        _add_column(codebook, name, entry)
    return codebook


def describes(codebook: Path, digest: str) -> bool:
    """Whether this codebook was written with the file that has this SHA-256."""
    return codebook.is_file() and digest.encode() in codebook.read_bytes()


def _content(file: Path) -> dict[str, Any]:
    content = read_toml(file, file.name, "codebook")
    if content.get("format", FORMAT) != FORMAT or "outcome" in content:
        raise DataError(f"'{file.name}' is not a codebook. `pybridge codebook` writes one.")
    if isinstance(found := content.get("format_version"), int) and found > VERSION:
        raise DataError(f"The codebook has format version {found}; upgrade pybridge to use it.")
    _require_keys(content, _FILE_KEYS, "the codebook")
    return content


def _require_keys(table: Any, keys: tuple[str, ...], where: str) -> None:
    if not isinstance(table, dict):
        raise DataError(f"Give {where} as a table, with keys such as type and missing.")
    for key, value in table.items():
        require_known(key, keys, f"key, in {where}, called")
        kind, words = _KINDS.get(key, (str, "text in quotes"))
        if not isinstance(value, kind) or (key != "columns" and _is_nested(value)):
            raise DataError(f"In {where}, {key} must be {words}, not {value!r}.")


def _is_nested(value: Any) -> bool:
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, list) and any(isinstance(item, list | dict) for item in items)


def _add_column(codebook: Statement, name: str, entry: Mapping[str, Any]) -> None:
    if entry.get("missing"):
        codebook.missing[name] = list(map(spell, entry["missing"]))
    if entry.get("real"):
        codebook.real[name] = list(map(spell, entry["real"]))
    if entry.get("label"):
        codebook.labels[name] = entry["label"]
    kind = entry.get("type")
    if kind is not None:
        require_known(kind, (*DECLARABLE, *_UNDECIDED), "column type")
        if kind in DECLARABLE:
            codebook.types[name] = kind
    levels = entry.get("levels")
    if isinstance(levels, dict):
        codebook.codes[name] = {code: spell(label) for code, label in levels.items()}
    elif levels and kind not in ("continuous", "identifier", "date", "text"):
        codebook.levels[name] = list(map(spell, levels))
