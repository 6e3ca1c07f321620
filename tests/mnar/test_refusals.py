import pytest

import pybridge as pb
from benchmarks.make_trial import trial

MMRM = pb.MMRM("id", "visit")
SLOPES = pb.Mixed("id", "visit", random="~ visit")
FORMULA = "score ~ arm * factor(visit)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: pb.reference_based(FORMULA, d, model=MMRM, arm="arm", reference="plcebo"),
            "Did you",
        ),
        (
            lambda d: pb.reference_based("high ~ arm", d, model=MMRM, arm="arm", reference="drug"),
            "continuous",
        ),
        (
            lambda d: pb.reference_based(
                FORMULA + " + high", d, model=MMRM, arm="arm", reference="drug"
            ),
            "every planned",
        ),
        (lambda d: pb.pattern_mixture(FORMULA, d.fillna(20), model=MMRM), "0 dropouts"),
        (lambda d: pb.pattern_mixture(FORMULA, d, model=pb.Mixed("id")), "id and time"),
        (lambda d: pb.joint_model(FORMULA, d, model=MMRM), "mixed model"),
        (lambda d: pb.joint_model(FORMULA, d, model=SLOPES, missing_model="~ high"), "not known"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pb.PybridgeError, match=message):
        call(trial())
