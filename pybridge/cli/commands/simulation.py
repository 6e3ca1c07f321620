"""`pybridge ampute` and `pybridge simulate`."""

from typing import Any

import pybridge as pb
from pybridge.cli.command import command
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run
from pybridge.files import TABLE_ENDINGS

_AMPUTED = "amputed data set"


@command()
def ampute(run: Run) -> None:
    """Delete values by a stated mechanism.

    Delete cells, or with --id and --time whole subjects' later visits, and describe the result.

    \b
    Example:
      pybridge ampute icu.csv --columns apache --mechanism mnar --rate 0.2 -o holed.csv
    """
    writers = dict.fromkeys(TABLE_ENDINGS, Writer(_AMPUTED, _write_data, is_data=True))
    hint = "Nothing was saved. To keep the data, add: -o holed.csv"
    deliver = Delivery(run.typed, writers, hint=hint)
    deliver(pb.patterns(run.result()))


def _write_data(result: Any, path: str, force: bool) -> None:
    from pybridge.io.writing import write_data

    write_data(result.original, path, result.source, kind=_AMPUTED, force=force)


@command(repeated=Repeated("mixed"))
def simulate(run: Run) -> None:
    """Bias, coverage, power and selection rates, by simulation.

    Delete values from complete data or a built-in design, and run each method many times. The
    options of deleting have the defaults of ampute; without any, a design deletes in its own way.

    \b
    Example:
      pybridge simulate --design demo --replicates 100 -o simulation.html
    """
    run.call_and_deliver()
