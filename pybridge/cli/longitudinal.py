"""`pybridge dropout`, `mechanism`, `ipw` and `compare`."""

from __future__ import annotations

from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery
from pybridge.cli.modelling import compared_with
from pybridge.cli.progress import progress


@click.command(short_help="Retention by visit and arm, and trajectories by dropout.")
@shared.data_argument
@click.option("--outcome", required=True, metavar="COLUMN")
@shared.subjects
@shared.arm
@shared.event
@shared.output()
@shared.reading
def dropout(**options: Any) -> None:
    """Who stays in a longitudinal study, and how those who leave were doing.

    \b
    Example:
      pybridge dropout trial.csv --outcome score --id id --time visit --arm arm
    """
    deliver, data = Delivery(options), values.read_data(options)
    values.require_visits(options)
    deliver(pb.dropout(data, **options))


@click.command(short_help="Which missing-data mechanism may apply.")
@shared.data_and_formula
@shared.subjects
@shared.output()
@shared.reading
def mechanism(**options: Any) -> None:
    """Regress the outcome's being observed on the covariates, then on earlier outcomes too.

    \b
    Example:
      pybridge mechanism trial.csv "score ~ arm * visit" --id id --time visit
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_data(options)
    deliver(pb.mechanism(formula, data, **options))


@click.command(short_help="Inverse probability weighting, for complete cases or dropout.")
@shared.data_and_formula
@shared.missing_model
@shared.family
@shared.event
@shared.subjects
@click.option(
    "--stabilise/--no-stabilise",
    default=True,
    help="Scale the weights to a mean near 1 at each visit.",
)
@click.option(
    "--trim", type=float, metavar="QUANTILE", help="Cap the weights at this quantile, such as 0.99."
)
@click.option(
    "--ignore-positivity",
    is_flag=True,
    help="Give the estimate even if some kind of subject is never observed.",
)
@shared.output()
@shared.reading
def ipw(**options: Any) -> None:
    """Weight the complete rows to stand for all. With --id and --time, a weighted GEE for dropout.

    \b
    Example:
      pybridge ipw trial.csv "score ~ arm * visit" --id id --time visit --missing-model "~ arm + yp"
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_data(options)
    id, time = options.pop("id"), options.pop("time")
    model = pb.GEE(id, time, correlation="independence") if id or time else None
    deliver(pb.ipw(formula, data, model=model, **options))


@click.command(short_help="One model under every way of handling missing values.")
@shared.data_and_formula
@shared.family
@shared.event
@shared.repeated
@shared.arm
@compared_with
@click.option(
    "--baseline", metavar="COLUMN|NUMBER", help="The outcome's baseline, such as 0 for a change."
)
@shared.names_option("--auxiliary", "Further columns for the imputation model.")
@shared.missing_model
@shared.imputations(20)
@shared.randomness
@shared.output()
@shared.reading
def compare(**options: Any) -> None:
    """Complete cases, simple methods, imputation and weighting; for long data, GEE and likelihood.

    \b
    Example:
      pybridge compare trial.csv "score ~ arm * visit" --id id --time visit -o compare.html
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_data(options)
    values.take_names(options, data.columns, "auxiliary")
    values.take_model(options, default="gee")
    if options["baseline"] not in (None, *data.columns):
        options["baseline"] = values.number(options["baseline"], "--baseline, if not a column,")
    with progress() as show:
        comparison = pb.compare(formula, data, **options, progress=show)
    deliver(comparison)
