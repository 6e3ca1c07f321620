"""`pybridge impute` and `pybridge em`."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.progress import progress
from pybridge.cli.screens import on_columns, run_on_columns
from pybridge.files import TABLE_ENDINGS


@click.command(short_help="Multiple imputation, with diagnostics.")
@shared.data_argument
@shared.imputations(20, least=1)
@shared.iterations
@shared.columns
@click.option(
    "--formula",
    "-f",
    metavar="TEXT",
    help="The analysis to come, which the imputations will respect.",
)
@shared.family
@shared.event
@shared.pairs_option(
    "--method",
    "[COLUMN=]NAME",
    "lrd, pmm, norm, negbin, tobit, logreg, polyreg, polr, cart, mvn, or your own as "
    "module:function.",
)
@shared.pairs_option(
    "--predictors", "auto|COLUMN=A,B", "Choose by correlation, or list a column's predictors."
)
@shared.pairs_option(
    "--bounds",
    "COLUMN=LOW,HIGH",
    "Limits of the imputed values: numbers or columns. Leave one side empty for none.",
)
@shared.pairs_option(
    "--applies", "COLUMN=CONDITION", 'Impute only where a condition holds: "packs=smoker == 1".'
)
@shared.pairs_option("--otherwise", "COLUMN=VALUE", "The value where that condition fails.")
@shared.pairs_option(
    "--derived", "COLUMN=EXPRESSION", 'Compute from other columns: "bmi=weight / height^2".'
)
@shared.names_option("--by", "Impute separately within these groups, such as the trial arm.")
@click.option(
    "--style",
    type=click.Choice(["mice", "stata"]),
    help="Of a long table. By default stata for .dta, otherwise mice.",
)
@shared.subjects
@shared.randomness
@shared.scheduler
@shared.output(".pbi to keep everything; a long table (.csv, .parquet, .dta); a mids (.rds); ")
@shared.reading
def impute(style: str | None, **options: Any) -> None:
    """Impute by chained equations or a joint normal model, and print the plan and diagnostics.

    \b
    Example:
      pybridge impute icu.csv --m 30 --seed 1 -o icu.pbi -o imputation.html
    """
    from pybridge.imputation.storage.saving import ENDING

    long = Writer("long table", partial(pb.Imputations.export, style=style), is_data=True)
    writers = dict.fromkeys(TABLE_ENDINGS, long)
    writers[ENDING] = Writer("imputations file", pb.Imputations.save)
    writers[".rds"] = Writer("mids", _write_mids)
    deliver = Delivery(options, writers)
    data = values.read_data(options)
    names = list(data.columns)
    values.take_names(options, names, "columns", "exclude", "by")
    for key in ("applies", "otherwise", "derived"):
        options[key] = dict(values.pairs(options[key], f"--{key}"))
    options["bounds"] = {
        name: _bounds(text) for name, text in values.pairs(options["bounds"], "--bounds")
    }
    options["method"] = values.for_all_or_each(options["method"], "--method", _method)
    options["predictors"] = values.for_all_or_each(
        options["predictors"],
        "--predictors",
        lambda text: text if text == "auto" else values.split_names([text], names),
    )
    with progress() as show:
        imputed = pb.impute(data, **options, progress=show)
    deliver(imputed)
    if not deliver.paths:
        click.echo(f"Nothing was saved. To keep the imputations, add: -o imputed{ENDING}", err=True)


@click.command(short_help="The mean and covariance of incomplete data, by EM.")
@on_columns
def em(**options: Any) -> None:
    """Maximum-likelihood estimates of a multivariate normal model. --json has the covariance.

    \b
    Example:
      pybridge em icu.csv --columns delirium,apache --json
    """
    run_on_columns("em", options)


def _write_mids(imputed: Any, path: str, force: bool) -> None:
    pb.write_mids(imputed, path, force=force)  # The bridge to R loads only now.


def _method(text: str) -> Any:
    module, colon, function = text.partition(":")
    try:
        return getattr(import_module(module), function) if colon else text
    except (ImportError, AttributeError, ValueError) as error:
        raise click.UsageError(
            f"Cannot load the method '{text}': {error}. Is it on PYTHONPATH?"
        ) from error


def _bounds(text: str) -> tuple[str | None, ...]:
    if text.count(",") != 1:
        raise click.UsageError(f"--bounds takes COLUMN=LOW,HIGH, not '{text}'.")
    return tuple(end.strip() or None for end in text.split(","))
