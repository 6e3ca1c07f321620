"""From the text of options to the arguments of the Python functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

Options = dict[str, Any]

_READING = (
    *("codebook", "missing", "real", "types", "labels", "independent"),
    *("sheet", "header", "footer", "delimiter", "decimal", "encoding", "catalog"),
)
_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def take_reading(options: Options) -> Options:
    """The arguments of `read`, taken out of `options`."""
    given = {name: options.pop(name) for name in _READING}
    given["missing"] = [text if "=" in text[1:] else f"*={text}" for text in given["missing"]]
    for option in ("missing", "real"):
        texts, given[option] = given[option], {}
        for name, text in pairs(texts, f"--{option}"):
            given[option].setdefault(name, []).extend(_values(text, option))
    given["delimiter"] = _MARKS.get(given["delimiter"], given["delimiter"])
    given["header"] = given["header"] and _rows(given["header"])
    given["types"] = {name: text.split(",") for name, text in pairs(given["types"], "--types")}
    return given | {"labels": dict(pairs(given["labels"], "--labels"))}


def read_data(options: Options) -> pd.DataFrame:
    """The file named by `data`. The options used are taken out of `options`."""
    from pybridge.io.reading import read

    wide = pairs(options.pop("wide", ()), "--wide")
    data = read(options.pop("data"), **take_reading(options))
    if wide:
        from pybridge.design.wide import to_long

        options["id"], options["time"] = options["id"] or "id", options["time"] or "visit"
        groups = {name: split_names([text], data.columns) for name, text in wide}
        return to_long(data, groups, id=options["id"], time=options["time"])
    return data


def require_visits(options: Options) -> None:
    if not (options["id"] and options["time"]):
        raise click.UsageError("Give --id and --time, or --wide.")


def take_model(options: Options, default: str) -> None:
    """Replace the repeated-measures options by the `model` that they name or imply."""
    import pybridge as pb

    own = {"gee": ("correlation",), "mixed": ("random", "reml"), "mmrm": ("covariance", "reml")}
    given = {key: options.pop(key, None) for key in ("correlation", "random", "covariance", "reml")}
    given = {key: value for key, value in given.items() if value is not None}
    kind, id, time = options.get("model"), options.pop("id"), options.pop("time")
    if not (kind or id or time or given):
        return
    suitable = [
        name for name in ([kind] if kind else [default, *own]) if set(given) <= set(own[name])
    ]
    if not suitable or not id or (suitable[0] == "mmrm" and not time):
        raise click.UsageError(
            "Repeated measures need --id (MMRM --time too), and only the options of one --model."
        )
    options["model"] = {"gee": pb.GEE, "mixed": pb.Mixed, "mmrm": pb.MMRM}[suitable[0]](
        id, time, **given
    )


def read_source(options: Options) -> Any:
    """A data set, or imputations: saved by pybridge, a mids of mice, or in long form."""
    import pybridge as pb
    from pybridge.imputation.storage.long_form import is_long_form
    from pybridge.imputation.storage.saving import is_saved
    from pybridge.io.formats.r_files import NoDataFrame

    path = options["data"]
    if is_saved(path):
        given = {name: options.pop(name, None) for name in (*_READING, "wide")}
        independent = bool(given.pop("independent"))
        if any(given.values()):
            raise click.UsageError(
                "Saved imputations are already typed; give reading options to impute."
            )
        return pb.load(options.pop("data"), independent=independent)
    try:
        data = read_data(options)
    except NoDataFrame:
        return pb.read_mids(path)
    return pb.from_long(data) if is_long_form(data) else data


def take_formula(options: Options) -> str:
    """The formula may come before the file, after it, or as --formula."""
    given = [text for text in (options.pop("text"), options.pop("formula")) if text]
    if len(given) != 1:
        raise click.UsageError('Give one formula, such as "y ~ x + z".')
    if "~" not in given[0] and "~" in (options["data"] or ""):
        options["data"], given[0] = given[0], options["data"]
    return given[0]


_ONE_NAME = r"(?:\((?:[^()]|\([^()]*\))*\)|[^,])+"


def split_names(texts: Iterable[str], known: Iterable[str]) -> list[str]:
    """Names between commas; a comma inside a column's name, or in a call, stays."""
    with_commas = sorted((name for name in known if "," in name), key=len, reverse=True)
    pattern = "|".join([*(rf"\s*{re.escape(name)}(?=,|$)" for name in with_commas), _ONE_NAME])
    return [name.strip() for text in texts for name in re.findall(pattern, text) if name.strip()]


def take_names(options: Options, known: Iterable[str], *keys: str) -> None:
    """Turn these options into lists of names, or remove them so that Python's defaults apply."""
    for key in keys:
        if names := split_names(options.pop(key), known):
            options[key] = names


def pairs(texts: Iterable[str], flag: str) -> list[tuple[str, str]]:
    found = []
    for text in texts:
        name, equals, value = text[1:].partition("=")
        if not equals:
            raise click.UsageError(f"{flag} takes NAME=VALUE, not '{text}'.")
        found.append(((text[0] + name).strip(), value.strip()))
    return found


def for_all_or_each(texts: Iterable[str], flag: str, convert: Callable[[str], Any] = str) -> Any:
    texts = list(texts)
    if len(texts) == 1 and "=" not in texts[0]:
        return convert(texts[0])
    return {name: convert(text) for name, text in pairs(texts, flag)} or None


def number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.UsageError(f"{flag} needs a number, not '{text}'.") from None


def numbers(text: str, flag: str) -> list[float]:
    """A list with commas, or FROM:TO:STEP."""
    if ":" not in text:
        return [number(part, flag) for part in text.split(",")]
    ends = [number(part, flag) for part in text.split(":")]
    if len(ends) != 3 or not ends[2] or not 0 <= (ends[1] - ends[0]) / ends[2] < 1e5:
        raise click.UsageError(f"{flag} takes numbers, or FROM:TO:STEP, not '{text}'.")
    count = int((ends[1] - ends[0]) / ends[2] + 1e-9) + 1
    return [round(ends[0] + k * ends[2], 12) for k in range(count)]


def _rows(text: str) -> int | list[int]:
    if not re.fullmatch(r"\d+([-,]\d+)*", text):
        raise click.UsageError(f"--header takes a row's number, or two as in 1-2, not '{text}'.")
    rows = list(map(int, re.findall(r"\d+", text)))
    return rows if len(rows) > 1 else rows[0]


def _values(text: str, option: str) -> list[str]:
    """A list with commas. Words may hold a comma themselves, so they also count whole."""
    # 999,9 and -99,0 are single codes where the decimal mark is a comma.
    if re.fullmatch(r"-?((\d)\2*,\2|(9+),\3|\d+,0\d*)", text):
        raise click.UsageError(
            f"'{text}' could be one number or two. Write a decimal point, or repeat --{option}."
        )
    parts = [part.strip() for part in text.split(",")]
    numeric = [bool(re.fullmatch(r"-?[\d.]+|-?inf", part)) for part in parts]
    if all(numeric) or len(parts) == 1:
        return parts
    return [text] if re.fullmatch(r"[^\d,]+\d+,\d+", text) else [*parts, text]  # as in <0,01
