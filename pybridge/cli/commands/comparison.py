"""`pybridge compare`."""

from pybridge.cli.command import command
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run


@command(repeated=Repeated("gee"))
def compare(run: Run) -> None:
    """One model under every way of handling missing values.

    Complete cases, simple methods, imputation and weighting; for long data, GEE and likelihood.

    \b
    Example:
      pybridge compare trial.csv "score ~ arm * visit" --id id --time visit -o compare.html
    """
    run.call_and_deliver()
