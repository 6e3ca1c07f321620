import pytest

import pybridge as pb
from tests.support import DATA, cohort

STORED = DATA / "models"


def test_a_misspelt_name_gets_the_nearest_match():
    for call in (
        lambda d: pb.fit("sbp ~ BMI", d),
        lambda d: pb.mcar_test(d, ["bmj"]),
        lambda d: pb.analyze(d, "sbp", keep=["bim"], bootstrap=0),
        lambda d: pb.impute(d, bounds={"bm": (0, 1)}),
    ):
        with pytest.raises(pb.PybridgeError, match="Did you mean 'bmi'"):
            call(cohort(60))


@pytest.mark.parametrize(
    "call",
    [
        lambda: pb.fit("Surv(t, died) ~ x", pb.read(STORED / "cox-no-events.csv")),
        lambda: pb.impute(cohort(), bounds={"bmi": 0}),
        lambda: pb.analyze(cohort(), outcome=cohort()["sbp"]),
        lambda: pb.analyze(cohort(), "sbp", thresholds=0.1),
        lambda: pb.analyze(cohort(), "visits", family="negative.binomial"),
    ],
)
def test_bad_arguments_are_refusals(call):
    with pytest.raises(pb.PybridgeError):
        call()
