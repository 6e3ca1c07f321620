import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import expit


def holed(chance, seed=1):
    random = np.random.default_rng(seed)
    x, helper, noise, error = random.normal(size=(4, 1500))
    data = pd.DataFrame({"y": x + helper + 0.4 * error, "x": x, "helper": helper, "noise": noise})
    return data.assign(y=data["y"].mask(random.random(1500) < chance(data)))


@pytest.mark.parametrize(
    ("chance", "answers", "headline", "robust"),
    [
        (lambda d: 0.06 * (d["x"] > 0), "yes yes", "complete_case", None),
        (lambda d: 0.3, "no yes yes", "complete_case", None),
        (lambda d: expit(d["noise"] - 2.5), "no no yes", "imputed", True),
        (lambda d: expit(0.25 * d["x"] - 1.5), "no no no yes", "imputed", True),
        (lambda d: expit(2 * d["x"]), "no no no no", "imputed", False),
    ],
)
def test_every_branch_of_the_decision(chance, answers, headline, robust):
    study = pb.analyze(
        holed(chance),
        "y",
        auxiliary=["helper"],
        keep=["x"],
        thresholds={"screen": 0.9, "selection": 0.001},
        m=5,
        seed=1,
        bootstrap=0,
    )
    decision = study.decision
    assert " ".join(step.answer for step in decision.steps if step.decides) == answers
    assert (decision.headline, decision.robust) == (headline, robust)
    assert study.final is (study.stage_two if headline == "imputed" else study.stage_one)
    assert study.stage_one.selected == study.stage_two.selected == ("x",)


def test_with_no_auxiliaries_named_unselected_candidates_stand_in():
    study = pb.analyze(holed(lambda d: expit(2 * d["x"])), "y", m=5, seed=1, bootstrap=0)
    assert study.screens.auxiliary == ("noise",)
    assert "noise" in study.screens.isni_auxiliary.terms
    assert "noise" in study.screens.isni_missingness.missing_model
