"""Numbers, lists and tables in words."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from textwrap import fill, wrap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_SHARES = ("coverage", "power", "exact", "fmi")  # columns shown to three decimals
_WIDTH = 96


def listed(items: Iterable[object], *, quote: str = "'", most: int = 8) -> str:
    """Names in running text: 'a', 'b' and 'c'."""
    words = [f"{quote}{item}{quote}" for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def wrapped(text: str, indent: str = "") -> str:
    """Each line of `text`, folded to the width of a terminal."""
    return "\n".join(fill(line, _WIDTH, subsequent_indent=indent) for line in text.splitlines())


def bullets(sentences: Iterable[str]) -> str:
    return wrapped("\n".join(f"- {sentence}" for sentence in sentences), "  ")


def commented(texts: Iterable[str], width: int) -> list[str]:
    """As comments in R or TOML. A text may hold a column's name, which must not end the line."""
    lines = []
    for text in texts:
        printable = "".join(c if c.isprintable() else " " for c in text)
        lines += [f"# {line}" for line in wrap(printable, width)] or ["#"]
    return lines


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant figures, in positional notation wherever that is readable."""
    if value is None or math.isnan(value):
        return "-"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits}g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def p_text(p: float | None, name: str = "") -> str:
    """A p-value as journals print it; with a name, as in "p < 0.001"."""
    if p is None or math.isnan(p):
        return "-"
    if p < 0.001:
        return f"{name} < 0.001" if name else "<0.001"
    figure = f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
    return f"{name} = {figure}" if name else figure


def text_table(frame: pd.DataFrame) -> str:
    """Words to the left, figures to the right."""
    if frame.empty:
        return ""
    columns = []
    for name, cells in rounded(frame).items():
        words = [str(name), *cells]
        width = max(map(len, words))
        pad = str.rjust if frame[name].dtype.kind in "iuf" else str.ljust
        columns.append([pad(word, width) for word in words])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def rounded(frame: pd.DataFrame) -> dict[Any, list[str]]:
    """Every cell as text."""
    return {name: list(map(_style_of(name), cells)) for name, cells in frame.items()}


def _style_of(column: object) -> Callable[[Any], str]:
    if column == "p_value":
        return p_text
    if str(column).removesuffix("_mc") in _SHARES:
        return lambda share: "-" if math.isnan(share) else f"{share:.3f}"
    return _cell_text


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e7 else number(value, 4)
    return "-" if value is None else str(value)
