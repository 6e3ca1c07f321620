"""`pybridge ampute` and `pybridge simulate`."""

from __future__ import annotations

from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.progress import progress
from pybridge.files import TABLE_ENDINGS

deletion = shared.together(
    shared.names_option("--columns", "Columns to delete from."),
    click.option(
        "--mechanism",
        type=click.Choice(["mcar", "covariate", "mar", "mnar"], case_sensitive=False),
        help="What the chance of deletion depends on; mar by default.",
    ),
    click.option("--rate", type=float, help="The share deleted, or dropping out; 0.3 by default."),
    click.option("--strength", type=float, help="The log odds ratio per SD; 1 by default."),
    shared.names_option("--depends-on", "The complete columns that drive covariate and mar."),
)


@click.command(short_help="Delete values by a stated mechanism.")
@shared.data_argument
@deletion
@shared.subjects
@shared.seed
@shared.output("the new data as .csv, .tsv, .parquet or .dta; ")
@shared.reading
def ampute(**options: Any) -> None:
    """Delete cells, or with --id and --time whole subjects' later visits, and describe the result.

    \b
    Example:
      pybridge ampute icu.csv --columns apache --mechanism mnar --rate 0.2 -o holed.csv
    """
    from pybridge.io.writing import write_data

    kind = "amputed data set"

    def write(result: Any, path: str, force: bool) -> None:
        write_data(result.original, path, result.source, kind=kind, force=force)

    deliver = Delivery(options, dict.fromkeys(TABLE_ENDINGS, Writer(kind, write, is_data=True)))
    data = values.read_data(options)
    values.take_names(options, data.columns, "columns", "depends_on")
    if "columns" not in options:
        raise click.UsageError("Name the columns to delete from with --columns.")
    holed = pb.ampute(data, **{key: value for key, value in options.items() if value is not None})
    deliver(pb.patterns(holed))
    if not deliver.paths:
        click.echo("Nothing was saved. To keep the data, add: -o holed.csv", err=True)


@click.command(short_help="Bias, coverage, power and selection rates, by simulation.")
@click.argument("data", type=click.Path(dir_okay=False), required=False)
@shared.formula
@click.option(
    "--design", type=click.Choice(["demo", "trial"]), help="In place of DATA; demo by default."
)
@shared.names_option(
    "--methods",
    "full_data, complete_cases, imputation, weighting, gee, likelihood, mean, locf ...; to select: "
    "full_data_selection, stage_one, stage_two, two_stage.",
)
@click.option("--replicates", type=click.IntRange(min=2), default=200, show_default=True)
@deletion
@shared.names_option("--auxiliary", "Further columns for the imputation model and the weights.")
@shared.family
@shared.event
@shared.repeated
@shared.imputations(None, "Imputations; 20 by default, or as analyze chooses.")
@shared.randomness
@shared.scheduler
@shared.output()
@shared.reading
def simulate(**options: Any) -> None:
    """Delete values from complete data or a built-in design, and run each method many times.

    \b
    Example:
      pybridge simulate --design demo --replicates 100 -o simulation.html
    """
    own = options["data"] or options["formula"]
    formula = values.take_formula(options) if own else None
    if own and not options["data"]:
        raise click.UsageError("Give the complete data too.")
    deliver = Delivery(options)
    data = values.read_data(options) if own else None
    if not own:
        values.take_reading(options)
        options = {k: v for k, v in options.items() if k not in ("data", "text", "formula", "wide")}
    known = () if data is None else data.columns
    values.take_names(options, known, "methods", "columns", "depends_on", "auxiliary")
    values.take_model(options, default="mixed")
    with progress() as show:
        result = pb.simulate(formula, data, **options, progress=show)
    deliver(result)
