"""`pybridge codebook`."""

from __future__ import annotations

from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery, Writer


@click.command(short_help="How each column will be read, as a file to correct once.")
@shared.data_argument
@shared.output(".toml codebook; ")
@shared.reading
def codebook(**options: Any) -> None:
    """Each column's type, levels, label and missing codes, and each doubt with its evidence.

    Edit the file, then give it to any command with --codebook.

    \b
    Example:
      pybridge codebook icu.csv -o icu.toml
    """
    from pybridge.io.codebook import Codebook

    deliver = Delivery(options, {".toml": Writer("codebook", Codebook.save)})
    deliver(pb.codebook(values.read_data(options)))
    if not deliver.paths and not deliver.as_json:
        click.echo("For a file to edit, add: -o study.toml", err=True)
