"""Options that several commands share, and the reading of their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    import pandas as pd

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]

_READING = ("missing", "real", "types", "labels", "sheet", "decimal", "encoding")


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def names_option(flag: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, metavar="A,B", help=help)


def pairs_option(flag: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, metavar=metavar, help=f"{help} Repeatable.")


def imputations(default: int | None, help: str = "Imputations.", least: int = 2) -> Any:
    kind = click.IntRange(min=least)
    return click.option("--m", "-m", type=kind, default=default, show_default=True, help=help)


data_argument = click.argument("data", type=click.Path(dir_okay=False))
columns = together(
    names_option("--columns", "Columns to use. By default, every usable one."),
    names_option("--exclude", "Columns to leave out."),
)
event = click.option(
    "--event", metavar="VALUE", help="The value of a two-valued outcome that is the event."
)
family = click.option(
    "--family",
    metavar="NAME",
    help="gaussian, binomial, poisson, quasipoisson, gamma ... By default chosen from the outcome.",
)
formula = together(
    click.argument("text", required=False, metavar="FORMULA"),
    click.option(
        "--formula", "-f", metavar="TEXT", help="The formula, if not given as an argument."
    ),
)
data_and_formula = together(data_argument, formula)
missing_model = click.option(
    "--missing-model",
    metavar="TEXT",
    help=(
        'Terms that predict being missing, as "~ x + z". In long data, yp is the previous outcome.'
    ),
)
subjects = together(
    click.option("--id", metavar="COLUMN", help="For repeated measures, the subject."),
    click.option("--time", metavar="COLUMN", help="For repeated measures, the visit."),
    pairs_option(
        "--wide", "NAME=A,B", "For wide data, a measure's columns in order: sbp=sbp0,sbp1."
    ),
)
arm = click.option("--arm", metavar="COLUMN", help="The column of a trial's arms.")
random_effects = click.option(
    "--random", metavar="TEXT", help='Mixed: "~ 1" (default), or "~ time" for slopes too.'
)
repeated = together(
    subjects,
    click.option(
        "--model",
        type=click.Choice(["gee", "mixed", "mmrm"], case_sensitive=False),
        help="How to model repeated measures.",
    ),
    click.option(
        "--correlation",
        metavar="NAME",
        help="GEE: exchangeable (default), independence, ar1 or unstructured.",
    ),
    random_effects,
    click.option(
        "--covariance",
        metavar="NAME",
        help="MMRM: unstructured (default), compound_symmetry, ar1 or common_variance.",
    ),
    click.option(
        "--reml/--ml", default=None, help="Mixed and MMRM: REML (default) or maximum likelihood."
    ),
)
model = together(
    family,
    click.option("--weights", metavar="COLUMN", help="A column or expression of weights."),
    click.option("--offset", metavar="EXPRESSION", help="An offset, such as log(years)."),
    event,
)
predict = click.option(
    "--predict",
    nargs=2,
    metavar="NEW OUT",
    help="Predict for the rows of the file NEW, into the table OUT.",
)
external = click.option(
    "--external", metavar="FILE", help="Validate the model on these other data."
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), help="By default one is drawn, and printed."
)
workers = click.option(
    "--workers",
    type=click.IntRange(min=1),
    help="By default all cores. Results do not depend on it.",
)
randomness = together(seed, workers)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
iterations = click.option(
    "--iterations",
    type=click.IntRange(min=1),
    help="Sweeps of each chain. By default 10, and up to 50 until they mix.",
)
reading = together(
    pairs_option("--missing", "COLUMN=VALUE", "A value that means missing, as in bmi=-99."),
    pairs_option(
        "--real", "COLUMN=VALUE", "A value that is real although it looks like such a code."
    ),
    pairs_option(
        "--types",
        "COLUMN=TYPE",
        "continuous, binary, nominal, ordinal, identifier, or ordered levels: low,mid,high.",
    ),
    pairs_option("--labels", "COLUMN=TEXT", "The wording for a column in reports."),
    click.option(
        "--sheet", metavar="NAME", help="The worksheet, or the data frame in an .RData file."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, if a message asks for it.",
    ),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
)


def output(own: str = "") -> Callable[[Command], Command]:
    endings = (
        f"{own}.html report; .json; {'' if '.csv' in own else '.csv table; '}.xlsx of all tables; "
        ".pdf, .svg or .png figure"
    )
    return together(
        click.option(
            "--output",
            "-o",
            multiple=True,
            metavar="FILE",
            help=f"Write a file: {endings}. Repeatable.",
        ),
        click.option(
            "--export",
            metavar="FOLDER",
            help="Write every table, figure and paragraph of the report.",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables."),
        click.option("--check-r", is_flag=True, help="Recompute in R, and compare."),
        click.option(
            "--r-script",
            metavar="FOLDER",
            help="Write the data and an R script that reproduce that check.",
        ),
    )


def take_reading(options: Options) -> Options:
    """The arguments of `read`, taken out of `options`."""
    given = {name: options.pop(name) for name in _READING}
    for option in ("missing", "real"):
        texts, given[option] = given[option], {}
        for name, text in pairs(texts, f"--{option}"):
            given[option].setdefault(name, []).extend(_values(text, option))
    given["types"] = {name: text.split(",") for name, text in pairs(given["types"], "--types")}
    return given | {"labels": dict(pairs(given["labels"], "--labels"))}


def read_data(options: Options) -> pd.DataFrame:
    """The file named by `data`. The options used are taken out of `options`."""
    from pybridge.data.reading import read

    wide = pairs(options.pop("wide", ()), "--wide")
    data = read(options.pop("data"), **take_reading(options))
    if wide:
        from pybridge.data.panel import to_long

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
    from pybridge.data.formats import NoDataFrame
    from pybridge.imputation.long_form import is_long_form
    from pybridge.imputation.storage import is_saved

    path = options["data"]
    if is_saved(path):
        given = {name: options.pop(name, None) for name in (*_READING, "wide")}
        if any(given.values()):
            raise click.UsageError(
                "Saved imputations are already typed; give reading options to impute."
            )
        return pb.load(options.pop("data"))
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


def split_names(texts: Iterable[str], known: Iterable[str]) -> list[str]:
    """Names between commas; a comma inside a column's name stays."""
    with_commas = sorted((name for name in known if "," in name), key=len, reverse=True)
    pattern = "|".join([*(rf"\s*{re.escape(name)}(?=,|$)" for name in with_commas), "[^,]+"])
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


def _values(text: str, option: str) -> list[str]:
    """Numbers may be listed with commas, unless the comma could be a decimal mark."""
    if re.fullmatch(r"-?\d+,(\d|0\d+)|-?(\d+),\2", text):
        raise click.UsageError(
            f"'{text}' could be one number or two. Write a decimal point, or repeat --{option}."
        )
    return text.split(",") if re.fullmatch(r"-?[\d.]+(,-?[\d.]+)+", text) else [text]
