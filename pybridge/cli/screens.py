"""`pybridge patterns`, `mcar` and `isni`."""

from __future__ import annotations

from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery


def run_on_columns(function: str, options: values.Options) -> None:
    deliver, data = Delivery(options), values.read_data(options)
    values.take_names(options, data.columns, "columns", "exclude")
    deliver(getattr(pb, function)(data, **options))


on_columns = shared.together(shared.data_argument, shared.columns, shared.output(), shared.reading)


@click.command(short_help="Describe what is missing, and in whom.")
@on_columns
def patterns(**options: Any) -> None:
    """Missing values by variable and by pattern, and complete against incomplete rows.

    \b
    Example:
      pybridge patterns icu.csv -o missing.html
    """
    run_on_columns("patterns", options)


@click.command(short_help="Little's test of missing completely at random.")
@on_columns
def mcar(**options: Any) -> None:
    """Little's test, with the patterns that contribute most.

    \b
    Example:
      pybridge mcar icu.csv --columns delirium,apache,male
    """
    run_on_columns("mcar_test", options)


@click.command(short_help="Sensitivity to outcomes missing not at random.")
@shared.data_and_formula
@shared.missing_model
@shared.model
@shared.repeated
@shared.output()
@shared.reading
def isni(**options: Any) -> None:
    """The index of local sensitivity to nonignorability. DATA may be saved imputations.

    \b
    Example:
      pybridge isni icu.csv "delirium ~ dementia_iqcode + male" --missing-model "~ apache"
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_source(options)
    values.take_model(options, default="mixed")
    deliver(pb.isni(formula, data, **options))
