import numpy as np
import pandas as pd
from pytest import approx

import pybridge as pb
from pybridge.study.agreement import agreement

UNVALIDATED = {"bootstrap": 0, "seed": 1, "workers": 1}


def both_extremes(random, n, chances):
    data = pd.DataFrame(random.normal(size=(n, 2)), columns=["x", "z"])
    data["y"] = 0.6 * data["x"] + 0.6 * data["z"] + random.normal(size=n)
    data.loc[random.random(n) < np.where(data["y"].abs() > 1.3, *chances), "x"] = np.nan
    return data


def test_complete_cases_are_not_the_headline_where_the_imputations_disagree():
    study = pb.analyze(
        both_extremes(np.random.default_rng(0), 3000, (0.5, 0.1)), "y", **UNVALIDATED
    )
    assert study.mcar_test.p_value > 0.05
    assert study.decision.headline == "imputed"
    assert study.final.fit.coefficients["x"] == approx(0.6, abs=0.05)
    assert "complete cases give other estimates" in study.decision.sentence


def test_under_mcar_they_seldom_disagree():
    random, p_values = np.random.default_rng(1), []
    for seed in range(60):
        data = both_extremes(random, 400, (0.25, 0.25))
        imputed = pb.impute(data, m=20, seed=seed, workers=1)
        p_values.append(agreement(pb.fit("y ~ x + z", data), pb.fit("y ~ x + z", imputed)).p_value)
    assert np.mean(np.array(p_values) < 0.05) < 0.12
    assert np.mean(np.array(p_values) < 0.5) > 0.2
