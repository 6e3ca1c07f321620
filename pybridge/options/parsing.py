"""From the text of the command line to the values that Python takes.

Each parser is given the text, or the texts of a repeatable option, and the names of the columns.
It raises ValueError for text that it cannot read.
"""

import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

Texts = Sequence[str]

_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ONE_NAME = r"(?:\((?:[^()]|\([^()]*\))*\)|[^,])+"
_MOST_STEPS = 100_000


def unchanged(text: Any, columns: Texts) -> Any:
    return text


def names(texts: Texts, columns: Texts) -> list[str]:
    """Names between commas; a comma inside a column's name, or in a call, stays."""
    with_commas = sorted((name for name in columns if "," in name), key=len, reverse=True)
    pattern = "|".join([*(rf"\s*{re.escape(name)}(?=,|$)" for name in with_commas), _ONE_NAME])
    return [name.strip() for text in texts for name in re.findall(pattern, text) if name.strip()]


def pairs(texts: Iterable[str], *, at_last_sign: bool = False) -> list[tuple[str, str]]:
    found = []
    for text in texts:
        rest = text[1:]  # A name may begin with the sign.
        name, equals, value = rest.rpartition("=") if at_last_sign else rest.partition("=")
        if not equals:
            raise ValueError(f"'{text}' is not of the form NAME=VALUE.")
        found.append(((text[0] + name).strip(), value.strip()))
    return found


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number.") from None


def grid(text: str, columns: Texts) -> list[float]:
    """A list with commas, or FROM:TO:STEP."""
    if ":" not in text:
        return [number(part) for part in text.split(",")]
    first, last, *steps = map(number, text.split(":"))
    if len(steps) != 1 or not steps[0] or not 0 <= (last - first) / steps[0] < _MOST_STEPS:
        raise ValueError(f"'{text}' is neither a list of numbers nor FROM:TO:STEP.")
    count = int((last - first) / steps[0] + 1e-9) + 1
    return [round(first + k * steps[0], 12) for k in range(count)]


def numbers_by_name(texts: Texts, columns: Texts) -> dict[str, float]:
    """A name may hold the sign, as the term size[<=20] does; a number does not."""
    return {name: number(text) for name, text in pairs(names(texts, columns), at_last_sign=True)}


def contrasts(texts: Texts, terms: Texts) -> dict[str, dict[str, float]]:
    return {text: numbers_by_name([text], terms) for text in texts}


def visits(texts: Texts, columns: Texts) -> dict[str, float] | None:
    parts = [text.partition("=") for text in names(texts, ())]
    return {visit: number(multiple or "1") for visit, _, multiple in parts} or None


def deltas(texts: Texts, columns: Texts) -> dict[str, Any] | list[float]:
    """COLUMN[ARM]=LIST, of which the arm and the list are optional; or a list alone."""
    found: dict[str, Any] = {}
    for text in texts:
        name, wanted = text, ""
        if "=" in text and text not in columns:
            name, _, wanted = text.rpartition("=")
        if name not in columns and re.fullmatch(r"[-+\d.,:e ]+", text):
            return grid(text, columns)
        name = name.strip()
        shifts = grid(wanted, columns) if wanted else None
        by_arm = re.fullmatch(r"(.+?)\[(.+)]", name)
        if by_arm and name not in columns:
            column, arm = by_arm.groups()
            if not isinstance(found.get(column), dict):
                found[column] = {}
            found[column][arm] = shifts
        else:
            found[name] = shifts
    return found


def column_or_number(text: str, columns: Texts) -> str | float:
    try:
        return text if text in columns else float(text)
    except ValueError:
        raise ValueError(f"'{text}' is neither a column nor a number.") from None


def method(text: str, columns: Texts) -> Any:
    module, colon, function = text.partition(":")
    try:
        return getattr(import_module(module), function) if colon else text
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load '{text}': {error}. Is it on PYTHONPATH?") from error


def predictors(text: str, columns: Texts) -> str | list[str]:
    return text if text == "auto" else names([text], columns)


def bounds(text: str, columns: Texts) -> tuple[str | None, ...]:
    if text.count(",") != 1:
        raise ValueError(f"'{text}' is not of the form LOW,HIGH.")
    return tuple(end.strip() or None for end in text.split(","))


def robust(text: str, columns: Texts) -> str | bool:
    return False if text.lower() == "no" else text


def delimiter(text: str, columns: Texts) -> str:
    return _MARKS.get(text, text)


def rows(text: str, columns: Texts) -> int | list[int]:
    if not re.fullmatch(r"\d+([-,]\d+)*", text):
        raise ValueError(f"'{text}' is neither a row's number, nor two as in 1-2.")
    found = list(map(int, re.findall(r"\d+", text)))
    return found if len(found) > 1 else found[0]


def missing_codes(texts: Texts, columns: Texts) -> dict[str, list[str]]:
    return codes([text if "=" in text[1:] else f"*={text}" for text in texts], columns)


def codes(texts: Texts, columns: Texts) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, text in pairs(texts):
        found.setdefault(name, []).extend(_codes(text))
    return found


def _codes(text: str) -> list[str]:
    """A list with commas. Words may hold a comma themselves, so they also count whole."""
    # 999,9 and -99,0 are single codes where the decimal mark is a comma.
    if re.fullmatch(r"-?((\d)\2*,\2|(9+),\3|\d+,0\d*)", text):
        raise ValueError(
            f"'{text}' could be one number or two. Write a decimal point, or repeat the option."
        )
    parts = [part.strip() for part in text.split(",")]
    if len(parts) == 1 or all(re.fullmatch(r"-?[\d.]+|-?inf", part) for part in parts):
        return parts
    return [text] if re.fullmatch(r"[^\d,]+\d+,\d+", text) else [*parts, text]  # as in <0,01
