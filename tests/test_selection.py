"""Selection that loses nothing silently, and complete cases only where the imputations agree."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from pybridge.study.agreement import agreement

QUICK = {"bootstrap": 0, "seed": 1, "workers": 1}


def text_of(study, folder):
    return pb.report(study, folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_with_few_events_the_strongest_candidate_stays(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(300, 50))).add_prefix("x")
    death = random.exponential(np.exp(-1.8 * data["x0"]))
    end = np.sort(death)[8]
    data = data.assign(time=np.minimum(death, end) / end, status=1 * (death <= end))
    data.loc[random.random(300) < 0.3 * (data["x1"] > 0), "x0"] = np.nan
    two = pb.analyze(data, "Surv(time, status)", m=3, iterations=2, **QUICK).stage_two
    assert two.stepwise
    assert "x0" in two.selected


def test_a_survival_study_that_selects_nothing_is_still_imputed(tmp_path):
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(400, 2)), columns=["x", "aux"])
    data = data.assign(time=random.exponential(5, 400), status=random.integers(0, 2, 400) * 1.0)
    data.loc[(data["aux"] > 0) & (random.random(400) < 0.5), ["time", "status"]] = np.nan
    study = pb.analyze(data, "Surv(time, status)", auxiliary=["aux"], m=3, **QUICK)
    assert (study.decision.headline, study.final.selected) == ("imputed", ())
    assert "weighted" not in text_of(study, tmp_path)


def test_a_candidate_is_offered_again_if_its_rival_is_not_selected():
    random = np.random.default_rng(2)
    sex, (age, own, noise) = random.integers(0, 2, 3000), random.normal(size=(3, 3000))
    data = pd.DataFrame({"sex": sex, "age": age, "creatinine": 1.3 * sex + 0.35 * age + own})
    data["y"] = 3 * age + 0.5 * sex - 0.1625 * own + noise
    data.loc[:20, "age"] = np.nan
    study = pb.analyze(data, "y", m=3, **QUICK)
    for stage in (study.stage_one, study.stage_two):
        assert stage.selected == ("age", "sex")
        fates = stage.candidates.set_index("candidate")["fate"]
        assert fates["sex"] == "selected when offered again"


def test_a_confounder_that_was_screened_out_is_named(tmp_path):
    """Alone it has no association with the outcome, since its two paths cancel."""
    random = np.random.default_rng(0)
    hidden, own, noise, junk = random.normal(size=(4, 2000))
    data = pd.DataFrame({"hidden": hidden, "x": 0.35 * hidden + own, "junk": junk})
    data["y"] = 2 * data["x"] - 0.7 * hidden + noise
    study = pb.analyze(data, "y", **QUICK)
    looks = {look.candidate: look for look in study.screened_out}
    small, large = (smf.ols(f"y ~ {terms}", data).fit() for terms in ("x", "x + hidden"))
    assert looks["hidden"].shift == approx((large.params["x"] - small.params["x"]) / small.bse["x"])
    assert looks["junk"].p_value == approx(smf.ols("y ~ x + junk", data).fit().pvalues["junk"])
    assert [look.candidate for look in looks.values() if look.matters] == ["hidden"]
    sentence = "hidden was screened out, but would enter the final model"
    assert sentence in study.text()
    assert text_of(study, tmp_path).index(sentence) < text_of(study, tmp_path).index("Contents")


def both_extremes(random, n, chances):
    data = pd.DataFrame(random.normal(size=(n, 2)), columns=["x", "z"])
    data["y"] = 0.6 * data["x"] + 0.6 * data["z"] + random.normal(size=n)
    data.loc[random.random(n) < np.where(data["y"].abs() > 1.3, *chances), "x"] = np.nan
    return data


def test_complete_cases_are_not_the_headline_where_the_imputations_disagree():
    study = pb.analyze(both_extremes(np.random.default_rng(0), 3000, (0.5, 0.1)), "y", **QUICK)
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


def test_isnis_verdict_uses_the_studys_threshold():
    study = pb.analyze(pb.demo_cohort(), "delirium", thresholds={"isni": 1e-3}, m=3, **QUICK)
    assert study.isni.verdict().startswith("Sensitive")
    assert study.isni.verdict().endswith("threshold of 0.001.")
