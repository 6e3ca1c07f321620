"""The codebook as a TOML file: writing it, and reading it back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import wrap
from typing import Any

from pybridge.data.declarations import DECLARABLE, EVERY_COLUMN, numbers_among, spell
from pybridge.errors import DataError, require_known
from pybridge.files import PathLike, read_toml
from pybridge.io.redcap import read_dictionary
from pybridge.io.statements import Statement

FORMAT, VERSION = "pybridge-codebook", 1
LAYOUT = ("sheet", "delimiter", "header", "footer", "decimal", "encoding", "catalog")
UNDECIDED = ("codes", "constant", "empty", "sparse", "imputed")  # types that leave it to the data
_VALUES = "a list of numbers or words in quotes"
_KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "text in quotes": (
        str,
        ("format", "delimiter", "decimal", "encoding", "catalog", "sha256", "type", "label"),
    ),
    "a whole number": (int, ("format_version", "footer")),
    "text or a number": (str | int, ("sheet",)),
    "a row's number, or a list of them": (int | list, ("header",)),
    "true or false": (bool, ("independent",)),
    _VALUES: (list, ("missing", "real", "suspect")),
    "a list, or a table of codes and their labels": (list | dict, ("levels",)),
    "a table": (dict, ("columns",)),
}
_FILE_KEYS = ("format", "format_version", "sha256", *LAYOUT, "missing", "independent", "columns")
_COLUMN_KEYS = ("type", "label", "levels", "missing", "real", "suspect")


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
    lines = _commented(comments)
    for key, value in {"format": FORMAT, "format_version": VERSION, **settings}.items():
        lines.append(_line(key, value))
    for name, entry in entries.items():
        lines += ["", f"[columns.{_key(name)}]", *_commented(entry.comments)]
        lines += [_line(key, value) for key in _COLUMN_KEYS if (value := getattr(entry, key))]
    return "\n".join(lines) + "\n"


def _commented(comments: Iterable[str]) -> list[str]:
    printable = ("".join(c if c.isprintable() else " " for c in text) for text in comments)
    return [f"# {line}".rstrip() for text in printable for line in wrap(text, 96) or [""]]


def _key(name: str) -> str:
    import tomlkit

    return tomlkit.key(name).as_string()


def _line(key: str, value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        pairs = (
            f"{_key(code)} = {tomlkit.item(label).as_string()}" for code, label in value.items()
        )
        return f"{key} = {{ {', '.join(pairs)} }}"
    if key in ("missing", "real", "suspect"):
        value = list(map(_unquoted, value))
    return f"{key} = {tomlkit.item(value).as_string()}"


def _unquoted(word: str) -> str | float:
    """A number, where that keeps its spelling."""
    for number in numbers_among([word]):
        if spell(number) == word:
            return int(number) if number.is_integer() else number
    return word


def load_codebook(path: PathLike) -> Statement:
    """From a file of ours or, by its ending, from a REDCap data dictionary."""
    if not isinstance(path, str | Path) and not hasattr(path, "__fspath__"):
        raise DataError("Give the codebook as a file. The result of pb.codebook has save(path).")
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise DataError(f"There is no codebook '{path}'.")
    if file.suffix.lower() in (".csv", ".xlsx"):
        return read_dictionary(file)
    content = _content(file)
    parts: dict[str, dict[str, Any]] = {
        key: {} for key in ("missing", "real", "types", "levels", "labels", "codes")
    }
    if content.get("missing"):
        parts["missing"][EVERY_COLUMN] = list(map(spell, content["missing"]))
    for name, entry in content.get("columns", {}).items():
        _require_keys(entry, _COLUMN_KEYS, f"the codebook's column '{name}'")
        for key, value in _stated(entry).items():
            parts[key][name] = value
    layout = {key: content[key] for key in LAYOUT if key in content}
    if "catalog" in layout:
        layout["catalog"] = str(file.parent / layout["catalog"])
    return Statement(
        independent=content.get("independent"),
        layout=layout,
        source=str(file),
        **parts,  # type: ignore[arg-type]
    )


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
    kinds = {key: (words, kind) for words, (kind, names) in _KINDS.items() for key in names}
    for key, value in table.items():
        require_known(key, keys, f"key, in {where}, called")
        words, kind = kinds[key]
        items = value.values() if isinstance(value, dict) else value
        nested = key != "columns" and isinstance(value, list | dict)
        if not isinstance(value, kind) or (
            nested and any(isinstance(i, list | dict) for i in items)
        ):
            raise DataError(f"In {where}, {key} must be {words}, not {value!r}.")


def _stated(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry, under the names of a Statement's parts."""
    stated: dict[str, Any] = {
        key: list(map(spell, entry[key])) for key in ("missing", "real") if entry.get(key)
    }
    kind = entry.get("type")
    if kind is not None:
        require_known(kind, (*DECLARABLE, *UNDECIDED), "column type")
    if kind in DECLARABLE:
        stated["types"] = kind
    if entry.get("label"):
        stated["labels"] = entry["label"]
    levels = entry.get("levels")
    if isinstance(levels, dict):
        stated["codes"] = {code: spell(label) for code, label in levels.items()}
    elif levels and kind not in ("continuous", "identifier", "date", "text"):
        stated["levels"] = list(map(spell, levels))
    return stated
