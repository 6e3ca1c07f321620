"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from pybridge.cli.commands import (
    codebook,
    comparison,
    imputation,
    mnar,
    models,
    r,
    screens,
    simulation,
    study,
    weighting,
)
from pybridge.cli.delivery import TYPED
from pybridge.cli.streams import outlasting_reader
from pybridge.errors import PybridgeError
from pybridge.version import __version__


class _Commands(click.Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        context.meta[TYPED] = list(arguments)
        return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (PybridgeError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                f"Out of memory. {error} Lower m, or name fewer columns."
            ) from error

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        study.analyze,
        study.demo,
        codebook.codebook,
        screens.patterns,
        screens.mcar,
        screens.isni,
        imputation.impute,
        imputation.em,
        models.fit,
        weighting.ipw,
        comparison.compare,
        screens.dropout,
        screens.mechanism,
        mnar.sensitivity,
        mnar.selection_model,
        mnar.reference_based,
        mnar.pattern_mixture,
        mnar.joint_model,
        simulation.ampute,
        simulation.simulate,
        r.r,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 1 refused or failed; 2 usage; 3 R disagrees, or its check could not run.",
)
@click.version_option(__version__, prog_name="pybridge")
def cli() -> None:
    """Missing data in clinical research: screen, select, impute and report.

    Start with `pybridge demo`.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    sys.stdout = outlasting_reader(sys.stdout)
    sys.stderr = outlasting_reader(sys.stderr)
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Nor is there any point in collecting on the way out.
    # On Windows, click would take the ~ and * of a formula for a home folder and file names.
    cli(prog_name="pybridge", windows_expand_args=False)
