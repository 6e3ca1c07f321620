import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import cohort, text_of

UNVALIDATED = {"bootstrap": 0, "seed": 1, "workers": 1}


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_with_few_events_the_strongest_candidate_stays(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(300, 50))).add_prefix("x")
    death = random.exponential(np.exp(-1.8 * data["x0"]))
    end = np.sort(death)[8]
    data = data.assign(time=np.minimum(death, end) / end, status=1 * (death <= end))
    data.loc[random.random(300) < 0.3 * (data["x1"] > 0), "x0"] = np.nan
    two = pb.analyze(data, "Surv(time, status)", m=3, iterations=2, **UNVALIDATED).stage_two
    assert two.stepwise
    assert "x0" in two.selected


def test_a_survival_study_that_selects_nothing_is_still_imputed(tmp_path):
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(400, 2)), columns=["x", "aux"])
    data = data.assign(time=random.exponential(5, 400), status=random.integers(0, 2, 400) * 1.0)
    data.loc[(data["aux"] > 0) & (random.random(400) < 0.5), ["time", "status"]] = np.nan
    study = pb.analyze(data, "Surv(time, status)", auxiliary=["aux"], m=3, **UNVALIDATED)
    assert (study.decision.headline, study.final.selected) == ("imputed", ())
    assert "weighted" not in text_of(study, tmp_path)


def test_a_candidate_is_offered_again_if_its_rival_is_not_selected():
    random = np.random.default_rng(2)
    sex, (age, own, noise) = random.integers(0, 2, 3000), random.normal(size=(3, 3000))
    data = pd.DataFrame({"sex": sex, "age": age, "creatinine": 1.3 * sex + 0.35 * age + own})
    data["y"] = 3 * age + 0.5 * sex - 0.1625 * own + noise
    data.loc[:20, "age"] = np.nan
    study = pb.analyze(data, "y", m=3, **UNVALIDATED)
    for stage in (study.stage_one, study.stage_two):
        assert stage.selected == ("age", "sex")
        fates = stage.candidates.set_index("candidate")["fate"]
        assert fates["sex"] == "selected when offered again"


@pytest.mark.parametrize("stepwise", [False, True])
def test_kept_variables_stay_and_collinear_ones_go(stepwise):
    random, data = np.random.default_rng(5), cohort(800).drop(columns=["died", "visits"])
    data = data.assign(
        exposure=random.normal(size=800), echo=data["age"] + random.normal(0, 9, 800)
    )
    study = pb.analyze(data, "sbp", keep=["exposure"], stepwise=stepwise, m=5, seed=1, bootstrap=0)
    for stage in (study.stage_one, study.stage_two):
        assert {"exposure", "age", "bmi", "smoker"} <= set(stage.selected)
        assert (
            stage.candidates.set_index("candidate")
            .loc["echo", "fate"]
            .startswith("collinear with age")
        )
