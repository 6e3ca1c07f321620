"""`pybridge ipw`."""

from pybridge.cli.command import command
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run


@command(repeated=Repeated("gee", offered=(), fixed={"correlation": "independence"}))
def ipw(run: Run) -> None:
    """Inverse probability weighting, for complete cases or dropout.

    Weight the complete rows to stand for all. With --id and --time, a weighted GEE for dropout,
    whose working correlation is independence.

    \b
    Example:
      pybridge ipw trial.csv "score ~ arm * visit" --id id --time visit --missing-model "~ arm + yp"
    """
    run.call_and_deliver()
