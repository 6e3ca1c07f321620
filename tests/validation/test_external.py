import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from pybridge.numerics.concordance import auc
from tests.support import cohort, expit, measures, notice


def test_external_validation_sees_a_known_miscalibration_through_missing_values():
    def rows(seed, intercept, slope):
        random = np.random.default_rng(seed)
        x, z = random.normal(size=(2, 6000))
        y = random.random(6000) < expit(intercept + slope * (x + z))
        return pd.DataFrame({"y": 1 * y, "x": x, "z": z})

    fit, other = pb.fit("y ~ x + z", rows(0, 0, 1)), rows(1, 0.5, 0.5)
    whole = measures(pb.validate(fit, other, seed=1))
    holed = other.assign(
        x=other["x"].mask((other["y"] == 1) & (other["z"] > 0) & (other.index % 2 == 0))
    )
    found = measures(pb.validate(fit, holed, m=5, seed=1))
    assert (
        whole.loc["calibration_slope", "conf_low"]
        < 0.5
        < whole.loc["calibration_slope", "conf_high"]
    )
    assert whole.loc["auc", "external"] == approx(
        auc(fit.predict(other)["estimate"].to_numpy(), other["y"], 1)
    )
    assert found["external"].to_numpy() == approx(whole["external"].to_numpy(), abs=0.025)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="age"), "lack 'age'"),
        (lambda d: d.assign(age=np.nan), "empty"),
        (lambda d: d.assign(died=d["died"] + 1), "Code them alike"),
        (lambda d: d.replace({"west": "south"}), "never saw"),
        (lambda d: d.assign(died=0), "only one outcome"),
    ],
)
def test_external_data_must_be_coded_alike(change, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.validate(pb.fit("died ~ age + site", cohort()), change(cohort(seed=1)))


def test_external_data_and_predictions_on_the_command_line(command):
    cohort().to_csv("d.csv", index=False)
    other = cohort(seed=1).assign(site=lambda d: d["site"].replace({"east": "north"}))
    other.assign(bmi=other["bmi"].fillna(-99)).to_csv("e.csv", index=False)
    run = command(
        *[
            "analyze",
            "d.csv",
            "--outcome",
            "died",
            "--candidates",
            "age,bmi,site",
            "--keep",
            "bmi",
            "--m",
            "3",
            "--seed",
            "1",
        ],
        *[
            "--missing",
            "bmi=-99",
            "--bootstrap",
            "0",
            "--external",
            "e.csv",
            "--predict",
            "e.csv",
            "p.csv",
        ],
    )
    study = pb.analyze(
        cohort(),
        "died",
        candidates=["age", "bmi", "site"],
        keep=["bmi"],
        m=3,
        seed=1,
        bootstrap=0,
        external=other,
    )
    assert study.external.text() in run.stdout
    expected = study.predict(other)["estimate"].to_numpy()
    assert pd.read_csv("p.csv")["predicted_estimate"].to_numpy() == approx(expected, nan_ok=True)
    assert (
        "input file"
        in command(
            "analyze", "d.csv", "--outcome", "died", "--external", "e.csv", "-o", "e.csv", code=1
        ).stderr
    )


def test_a_level_that_the_model_could_not_estimate_is_not_scored():
    data = cohort(holes=False)
    fit = pb.fit("sbp ~ age + site", data.assign(sbp=data["sbp"].mask(data["site"] == "west")))
    with pytest.raises(pb.PybridgeError, match=r"no estimate for 'site\[west\]'"):
        pb.validate(fit, data)


def test_a_tiny_external_study_gets_a_warning_and_a_possible_interval():
    found = pb.validate(pb.fit("died ~ age + bmi", cohort()), cohort(14, 2, holes=False), seed=1)
    assert "14 observed" in notice(found, "few_outcomes").fact
    assert measures(found).loc["auc", "conf_high"] <= 1
