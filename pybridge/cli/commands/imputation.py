"""`pybridge impute` and `pybridge em`."""

from functools import partial
from typing import Any

import pybridge as pb
from pybridge.cli.command import command
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.run import Run
from pybridge.files import IMPUTATIONS_ENDING, TABLE_ENDINGS


@command(own=("style",))
def impute(run: Run) -> None:
    """Multiple imputation, with diagnostics.

    Impute by chained equations or a joint normal model, and print the plan and diagnostics.

    \b
    Example:
      pybridge impute icu.csv --m 30 --seed 1 -o icu.pbi -o imputation.html
    """

    export = partial(pb.Imputations.export, **run.values(["style"]))
    writers = dict.fromkeys(TABLE_ENDINGS, Writer("long table", export, is_data=True))
    writers[IMPUTATIONS_ENDING] = Writer("imputations file", pb.Imputations.save)
    writers[".rds"] = Writer("mids", _write_mids)
    hint = f"Nothing was saved. To keep the imputations, add: -o imputed{IMPUTATIONS_ENDING}"
    deliver = Delivery(run.typed, writers, hint=hint)
    deliver(run.result())


def _write_mids(imputed: Any, path: str, force: bool) -> None:
    pb.write_mids(imputed, path, force=force)  # The bridge to R loads only now.


@command()
def em(run: Run) -> None:
    """The mean and covariance of incomplete data, by EM.

    Maximum-likelihood estimates of a multivariate normal model. --json has the covariance.

    \b
    Example:
      pybridge em icu.csv --columns delirium,apache --json
    """
    run.call_and_deliver()
