"""The commands that describe and test what is missing."""

from pybridge.cli.command import command
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run


@command()
def patterns(run: Run) -> None:
    """Describe what is missing, and in whom.

    Missing values by variable and by pattern, and complete against incomplete rows.

    \b
    Example:
      pybridge patterns icu.csv -o missing.html
    """
    run.call_and_deliver()


@command(function="mcar_test")
def mcar(run: Run) -> None:
    """Little's test of missing completely at random.

    It also lists the patterns that contribute most.

    \b
    Example:
      pybridge mcar icu.csv --columns delirium,apache,male
    """
    run.call_and_deliver()


@command(repeated=Repeated("mixed"), imputations=True)
def isni(run: Run) -> None:
    """Sensitivity to outcomes missing not at random.

    The index of local sensitivity to nonignorability. DATA may be saved imputations.

    \b
    Example:
      pybridge isni icu.csv "delirium ~ dementia_iqcode + male" --missing-model "~ apache"
    """
    run.call_and_deliver()


@command()
def dropout(run: Run) -> None:
    """Retention by visit and arm, and trajectories by dropout.

    Who stays in a longitudinal study, and how those who leave were doing.

    \b
    Example:
      pybridge dropout trial.csv --outcome score --id id --time visit --arm arm
    """
    run.call_and_deliver()


@command()
def mechanism(run: Run) -> None:
    """Which missing-data mechanism may apply.

    Regress the outcome's being observed on the covariates, then on earlier outcomes too.

    \b
    Example:
      pybridge mechanism trial.csv "score ~ arm * visit" --id id --time visit
    """
    run.call_and_deliver()
