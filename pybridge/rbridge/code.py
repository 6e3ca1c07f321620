"""R code of our own, with places for the user's names, levels, formulas and data.

It is rendered twice. For the worker those go beside the code, as data. For the exported script
they are quoted in place.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Source
from pybridge.design.study import StudyDesign
from pybridge.formula.expression import is_logical
from pybridge.formula.syntax import Call, Constant, Literal, Name, Node, written
from pybridge.imputation.imputations import Imputations

COMMA = ",\x1f"  # where a line may be broken; the user's text never has that character unescaped
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9._]*")
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "NULL"}
_RESERVED |= {"TRUE", "FALSE", "Inf", "NaN", "NA", "NA_integer_", "NA_real_", "NA_character_"}
_RESERVED |= {"NA_complex_"}


@dataclass(frozen=True, eq=False)
class Data:
    """Some typed columns: a data frame in R, or for imputations a list of them."""

    source: Source | pd.DataFrame
    columns: tuple[str, ...]
    subject: str | None = None
    """A further column, whose values are replaced by serial numbers."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *filter(None, [self.subject])]))

    @property
    def cells(self) -> int:
        if isinstance(self.source, pd.DataFrame):
            return self.source.size
        return self.source.m * self.source.table.rows * len(self.names)

    def numbers(self) -> pd.DataFrame:
        """Factors as codes from 1, and imputations one below the other."""
        source = self.source
        if isinstance(source, pd.DataFrame):
            return source[self.names]
        table = source.table
        found = {}
        for name in self.names:
            if name in self.columns:
                first_code = 1 if table[name].levels else 0
                values = source.stack(name, range(source.m)) + first_code
            else:
                values = StudyDesign(table, name).subject + 1.0
            found[name] = np.broadcast_to(values, (source.m, table.rows)).ravel()
        return pd.DataFrame(found)

    def typing(self, variable: str) -> Code:
        """The lines that turn `variable`, which holds those numbers, into the data."""
        source = self.source
        if isinstance(source, pd.DataFrame):
            return NOTHING
        table = source.table
        frame = Code((variable,))
        lines = []
        for name in self.names:
            target = r("@frame$@name", frame=frame, name=Name(name))
            if name not in self.columns:
                lines.append(r("@target <- factor(@target)", target=target))
            elif levels := table[name].levels:
                ordered = r(", ordered = TRUE") if table[name].kind == "ordinal" else NOTHING
                codes = Code((f"1:{len(levels)}",))
                text = "@target <- factor(@target, @codes, @levels@ordered)"
                lines.append(r(text, target=target, codes=codes, levels=levels, ordered=ordered))
            elif is_logical(table[name], table):
                lines.append(r("@target <- @target == 1", target=target))
        if isinstance(source, Imputations):
            text = "@frame <- split(@frame, rep(1:@m, each = @rows))"
            lines.append(r(text, frame=frame, m=source.m, rows=table.rows))
        return block(*lines)


@dataclass(frozen=True)
class Code:
    parts: tuple[str | Node | Data, ...]
    """Our own source; and the user's names, text and formulas, which never become source."""

    @property
    def data(self) -> list[Data]:
        return [part for part in self.parts if isinstance(part, Data)]

    def __bool__(self) -> bool:
        return bool(self.parts)


NOTHING = Code(())


def r(source: str, /, **values: Any) -> Code:
    """Code in which each @name stands for that value."""
    pieces = re.split(r"@([a-z_]+)", dedent(source).strip())
    parts: list[str | Node | Data] = []
    for position, piece in enumerate(pieces):
        is_name = position % 2 == 1  # They alternate with the source between them.
        parts += _parts(values[piece]) if is_name else [piece]
    return Code(tuple(parts))


def _parts(value: Any) -> Iterator[str | Node | Data]:
    if isinstance(value, Code):
        yield from value.parts
    elif isinstance(value, Data | Node):
        yield value
    elif isinstance(value, str):
        yield Literal(value)
    elif value is None:
        yield "NULL"
    elif isinstance(value, bool | np.bool_):
        yield str(bool(value)).upper()
    elif np.isscalar(value):
        yield _number(float(value))  # type: ignore[arg-type]
    else:
        items = list(value)
        yield from _parts(items[0]) if len(items) == 1 else call("c", *items).parts


def _number(value: float) -> str:
    text = repr(value).removesuffix(".0")
    return {"inf": "Inf", "-inf": "-Inf", "nan": "NA"}.get(text, text)


def _separated(items: Iterable[Any], separator: str) -> Code:
    parts: list[str | Node | Data] = []
    for item in items:
        parts += [separator, *_parts(item)]
    return Code(tuple(parts[1:]))


def call(function: str, /, *arguments: Any, **options: Any) -> Code:
    """A call of one of R's functions or ours. An option that is None is left out."""
    named = [Code((f"{k} = ", *_parts(v))) for k, v in options.items() if v is not None]
    return Code((f"{function}(", *_separated([*arguments, *named], COMMA).parts, ")"))


def block(*lines: Code | None) -> Code:
    return _separated(filter(None, lines), "\n")


def column(name: str) -> Code:
    return call("column", Name(name))


def columns(names: Iterable[str]) -> Code:
    return call("columns", *map(Name, names))


def _in_r(node: Node) -> Node:
    """C() is how a factor is spelt in Python's formulas."""
    if not isinstance(node, Call):
        return node
    node = node.with_parts(_in_r)
    return Call("factor", node.arguments, node.keywords) if node.function == "C" else node


class Rendering:
    """Code as text, with the user's words quoted."""

    def __init__(self) -> None:
        self.unusual_names: list[str] = []
        """The names met that are not plain."""

    def __call__(self, code: Code, variables: dict[int, str]) -> str:
        """`variables` names each data set, by the id of its source."""
        return "".join(self._part(part, variables) for part in code.parts)

    def _part(self, part: str | Node | Data, variables: dict[int, str]) -> str:
        if isinstance(part, Data):
            return variables[id(part.source)]
        return part if isinstance(part, str) else written(_in_r(part), self._leaf)

    def _leaf(self, leaf: Name | Constant | Literal) -> str:
        if isinstance(leaf, Name):
            return self.name(leaf.text)
        if isinstance(leaf, Constant):
            return leaf.text
        return self.text(leaf.value) if isinstance(leaf.value, str) else _number(leaf.value)

    def name(self, name: str) -> str:
        if is_plain(name):
            return name
        self.unusual_names.append(name)
        return _quoted(name, "`")

    def text(self, text: str) -> str:
        return _quoted(text, '"')


class Placeholders(Rendering):
    """Code as text with no word of the user's in it: those are gathered, to be sent as data."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self.texts: dict[str, int] = {}

    def name(self, name: str) -> str:
        return f"._name{self.names.setdefault(name, len(self.names) + 1)}"

    def text(self, text: str) -> str:
        return f"._text{self.texts.setdefault(text, len(self.texts) + 1)}"


def is_plain(name: str) -> bool:
    return bool(_PLAIN.fullmatch(name)) and name not in _RESERVED


def _quoted(text: str, quote: str) -> str:
    def escaped(character: str) -> str:
        if character in ("\\", quote):
            return "\\" + character
        if character.isprintable():
            return character
        return "".join(f"\\x{byte:02x}" for byte in character.encode())

    return quote + "".join(map(escaped, text)) + quote


def merged(parts: Iterable[Data]) -> dict[str, Data]:
    """One for each source, with all the columns wanted of it, under the name of its variable."""
    by_source: dict[int, list[Data]] = {}
    for part in parts:
        by_source.setdefault(id(part.source), []).append(part)
    found: dict[str, Data] = {}
    for same in by_source.values():
        names = tuple(dict.fromkeys(name for part in same for name in part.columns))
        subject = next(filter(None, (part.subject for part in same)), None)
        stem = "imputations" if isinstance(same[0].source, Imputations) else "data"
        count = sum(variable.startswith(stem) for variable in found)
        found[f"{stem}_{count + 1}" if count else stem] = Data(same[0].source, names, subject)
    return found
