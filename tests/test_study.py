import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from pybridge.simulation.demo import TRUE_EFFECTS
from tests.support import cohort, expit, noticed, real, survival


def test_stage_one_on_support_equals_the_selection_computed_in_r():
    data = pb.read(real("support_icu60.csv"))
    study = pb.analyze(
        data,
        "poor",
        exclude=["sno", "hospdead"],
        auxiliary=["aps", "sps", "hday"],
        m=5,
        seed=1,
        bootstrap=0,
    )
    stage = study.stage_one
    assert (
        " ".join(stage.screened)
        == "scoma adls alb age hrt bili dementia crea race wblc ph diabetes pafi meanbp"
    )
    assert (stage.selected, stage.n) == (("scoma", "adls", "alb", "age", "hrt", "bili"), 484)
    expected = [-2.80286041, 0.03581152, 0.34957049, -0.72005668, 0.0443559, 0.01270004, 0.09574638]
    assert stage.fit.estimates[0] == approx(expected, abs=1e-8)
    assert (study.final.n, study.isni.n_missing, study.decision.headline) == (1217, 141, "imputed")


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


def test_with_nothing_missing_it_is_the_ordinary_analysis():
    data = cohort(holes=False)
    study = pb.analyze(data, "sbp", candidates=["age", "bmi"], bootstrap=0)
    assert "Nothing is missing" in repr(study)
    assert study.stage_two is None
    assert study.final.fit.estimates == approx(
        pb.fit(f"sbp ~ {'+'.join(study.final.selected)}", data).estimates
    )


def test_the_family_follows_the_outcome():
    random, data = np.random.default_rng(0), cohort()
    data["bursts"] = random.poisson(np.exp(data["age"] / 30 - 1) * random.gamma(1, 1, 400))
    data["score"] = random.binomial(8, 0.5, 400) * 3
    data["pressure"] = data["sbp"].round()
    families = {
        "died": "binomial",
        "visits": "poisson",
        "bursts": "quasipoisson",
        "pressure": "gaussian",
        "score": "gaussian",
    }
    for outcome, family in families.items():
        assert (
            pb.analyze(
                data, outcome, candidates=["age", "bmi", "smoker", "site"], m=3, seed=1, bootstrap=0
            ).final.fit.family
            == family
        )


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


@pytest.mark.parametrize("candidates", [None, ["noise"]])
def test_a_survival_outcome(candidates, tmp_path):
    data = survival().assign(noise=np.arange(400) % 2)
    study = pb.analyze(data, "Surv(time, status)", candidates=candidates, m=5, seed=1, bootstrap=0)
    assert set(study.final.selected) & {"age", "bmi"} == (set() if candidates else {"age", "bmi"})
    page = pb.report(study, tmp_path / "report.html").read_text()
    assert study.isni is None
    assert ("Hazard ratio" in page) == (candidates is None)
    assert "weighted" not in page


def test_the_demo_follows_the_papers_design():
    data = pb.demo_cohort()
    assert data.shape == (300, 12)
    assert data["delirium"].isna().sum() == 90
    assert (data.loc[data["delirium"].isna(), "apache"] > data["apache"].mean()).all()
    assert data["dementia_iqcode"].corr(data["dementia_chart"]) > 0.4
    assert noticed(pb.patterns(data), "synthetic")
    many = pd.concat([pb.demo_cohort(seed, complete=True) for seed in range(100)])
    fit = pb.fit(f"delirium ~ {'+'.join(TRUE_EFFECTS)}", many)
    assert fit.estimates[0, 1:] == approx(list(TRUE_EFFECTS.values()), abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "site"}, "binary, continuous"),
        ({"keep": ["age"], "exclude": ["age"]}, "cannot be both"),
        ({"bootstrap": -1}, "whole number"),
        ({"candidates": []}, "no usable candidate"),
        ({"thresholds": {"isnj": 1}}, "Did you mean"),
        ({"thresholds": {"screen": 20}}, "cannot be 20"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.analyze(cohort(100), **{"outcome": "sbp"} | options)
