"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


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
    click.option(
        "--codebook",
        metavar="FILE",
        help="How to read each column: from `pybridge codebook`, or a REDCap data dictionary.",
    ),
    pairs_option(
        "--missing",
        "[COLUMN=]VALUES",
        "Values that mean missing, as in smoker=7,9. Without a column, in the whole file.",
    ),
    pairs_option(
        "--real", "COLUMN=VALUES", "Values that are real although they look like such codes."
    ),
    pairs_option(
        "--types",
        "COLUMN=TYPE",
        "continuous, binary, nominal, ordinal, identifier, date, text, or ordered levels: "
        "low,mid,high.",
    ),
    pairs_option("--labels", "COLUMN=TEXT", "The wording for a column in reports."),
    click.option(
        "--independent",
        is_flag=True,
        default=None,
        help="Each row is a patient of its own, although an identifier repeats.",
    ),
    click.option(
        "--sheet", metavar="NAME", help="The worksheet, or the data frame in an .RData file."
    ),
    click.option(
        "--header",
        metavar="ROW",
        help="The row with the names, from 1; or 1-2 for a header of two rows.",
    ),
    click.option(
        "--footer",
        type=click.IntRange(min=0),
        metavar="ROWS",
        help="How many closing rows are not patients.",
    ),
    click.option("--delimiter", metavar="MARK", help="Between cells, such as ; or tab."),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, if a message asks for it.",
    ),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    click.option("--catalog", metavar="FILE", help="SAS's value labels, in a .sas7bcat file."),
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
        click.option(
            "--force",
            is_flag=True,
            help="Replace a file that is not an earlier output of its kind.",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables."),
        click.option("--check-r", is_flag=True, help="Recompute in R, and compare."),
        click.option(
            "--r-script",
            metavar="FOLDER",
            help="Write the data and an R script that reproduce that check.",
        ),
    )
