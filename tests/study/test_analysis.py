import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from tests.support import case, cohort, notice, real, survival

UNVALIDATED = {"bootstrap": 0, "seed": 1, "workers": 1}


def test_isnis_verdict_uses_the_studys_threshold():
    study = pb.analyze(pb.demo_cohort(), "delirium", thresholds={"isni": 1e-3}, m=3, **UNVALIDATED)
    assert study.isni.verdict().startswith("Sensitive")
    assert study.isni.verdict().endswith("threshold of 0.001.")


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


@pytest.mark.parametrize("candidates", [None, ["noise"]])
def test_a_survival_outcome(candidates, tmp_path):
    data = survival().assign(noise=np.arange(400) % 2)
    study = pb.analyze(data, "Surv(time, status)", candidates=candidates, m=5, seed=1, bootstrap=0)
    assert set(study.final.selected) & {"age", "bmi"} == (set() if candidates else {"age", "bmi"})
    page = pb.report(study, tmp_path / "report.html").read_text()
    assert study.isni is None
    assert ("Hazard ratio" in page) == (candidates is None)
    assert "weighted" not in page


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


def test_stage_two_can_weight(tmp_path):
    study = pb.analyze(
        cohort(1500),
        "sbp",
        candidates=["age", "bmi", "smoker"],
        weighting=True,
        m=3,
        seed=1,
        bootstrap=0,
    )
    assert study.decision.headline == "weighted"
    assert set(study.final.selected) == {
        "age",
        "bmi",
        "smoker",
    }
    direct = pb.ipw(f"sbp ~ {'+'.join(study.final.selected)}", cohort(1500), missing_model="~ age")
    assert study.final.fit.covariances == approx(direct.covariances)
    assert "effective N" in pb.report(study, tmp_path / "r.html").read_text()
    fallback = pb.analyze(
        case("level-only-where-outcome-missing"), "sbp", weighting=True, m=3, seed=1, bootstrap=0
    )
    assert fallback.stage_two.fit.pooled
    assert "imputes instead" in notice(fallback, "positivity").remedy
