"""`pybridge codebook`."""

from pybridge.cli.command import command
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.run import Run


@command()
def codebook(run: Run) -> None:
    """How each column will be read, as a file to correct once.

    Each column's type, levels, label and missing codes, and each doubt with its evidence. Edit the
    file, then give it to any command with --codebook.

    \b
    Example:
      pybridge codebook icu.csv -o icu.toml
    """
    from pybridge.io.codebook import Codebook

    writers = {".toml": Writer("codebook", Codebook.save)}
    deliver = Delivery(run.typed, writers, hint="For a file to edit, add: -o study.toml")
    deliver(run.result())
