"""The commands for data missing not at random."""

from pybridge.cli.command import command
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run


@command(repeated=Repeated("mmrm"), imputations=True)
def sensitivity(run: Run) -> None:
    """Delta adjustment: how far the conclusion can be pushed.

    Impute under MAR, shift the imputed values, and find the tipping points. DATA is a data set, or
    saved imputations.

    \b
    Example:
      pybridge sensitivity icu.csv "delirium ~ dementia_iqcode + male" -o sensitivity.html
    """
    run.call_and_deliver()


@command(imputations=True)
def selection_model(run: Run) -> None:
    """The likelihood at each gamma, beside ISNI's tangent.

    Fit with logit P(y missing) = s'alpha + gamma y, at each gamma. DATA may be imputations.

    \b
    Example:
      pybridge selection-model icu.csv "delirium ~ dementia_iqcode" --gamma -2:2:0.5
    """
    run.call_and_deliver()


@command(repeated=Repeated("mmrm"))
def reference_based(run: Run) -> None:
    """Impute a trial's dropouts from the reference arm.

    Reference-based multiple imputation. --model analyses the completed data.

    \b
    Example:
      pybridge reference-based trial.csv "score ~ arm * factor(visit)" --id id --time visit \\
          --arm arm --reference placebo
    """
    run.call_and_deliver()


@command(repeated=Repeated("mixed"))
def pattern_mixture(run: Run) -> None:
    """Estimates by time of dropout, and their average.

    A pattern-mixture model for dropout from a continuous outcome.

    \b
    Example:
      pybridge pattern-mixture trial.csv "score ~ arm * visit" --id id --time visit
    """
    run.call_and_deliver()


@command(repeated=Repeated("mixed", offered=("random",)))
def joint_model(run: Run) -> None:
    """A repeated outcome and dropout with shared random effects.

    A joint model, which the data identify only through its assumptions.

    \b
    Example:
      pybridge joint-model trial.csv "score ~ arm * visit" --id id --time visit
    """
    run.call_and_deliver()
