import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, survival, table

RANDOM = np.random.default_rng(0)
SURVEY = cohort(holes=False).assign(w=RANDOM.uniform(5000, 30000, 400))
STORED = DATA / "models"


@pytest.mark.parametrize("weights", ["w", "round(w)", "w / 1e6"])
@pytest.mark.parametrize(
    ("outcome", "family"), [("sbp", "Gaussian"), ("died", "Binomial"), ("visits", "Poisson")]
)
def test_sampling_weights_get_design_based_errors(outcome, family, weights):
    formula = f"{outcome} ~ age + bmi"
    theirs = smf.glm(
        formula, SURVEY, family=getattr(sm.families, family)(), var_weights=SURVEY["w"]
    )
    fit = pb.fit(formula, SURVEY, family=family, weights=weights)
    assert fit.weight_kind == "sampling"
    assert fit.combined.std_error == approx(theirs.fit(cov_type="HC0").bse.to_numpy(), rel=1e-4)


def test_their_intervals_cover():
    """Rows are drawn with chances that depend on the outcome, so only the weights undo that."""
    covered = []
    for _ in range(300):
        x, noise = RANDOM.normal(size=(2, 1500))
        chance = np.where(noise * x > 0, 0.45, 0.15)
        data = pd.DataFrame({"x": x, "y": x + noise, "w": 1 / chance})[RANDOM.random(1500) < chance]
        slope = table(pb.fit("y ~ x", data, weights="w")).loc["x"]
        covered.append(slope["conf_low"] < 1 < slope["conf_high"])
    assert 0.91 < np.mean(covered) < 0.98


def test_a_table_of_counts_is_its_people():
    people = cohort(4000, holes=False)[["died", "smoker", "site"]]
    fit = pb.fit("died ~ smoker", people.value_counts().reset_index(), weights="count")
    assert fit.weight_kind == "frequency"
    assert fit.covariances == approx(pb.fit("died ~ smoker", people).covariances)


def test_a_rates_weights_are_its_time_at_risk():
    data = SURVEY.assign(years=SURVEY["w"] / 7000)
    rate = pb.fit("I(visits / years) ~ age", data, family="poisson", weights="years")
    count = pb.fit("visits ~ age + offset(log(years))", data, family="poisson")
    assert rate.covariances == approx(count.covariances)


def test_precision_weights_on_request(command):
    expected = smf.wls("sbp ~ age", SURVEY, weights=SURVEY["w"]).fit().bse.to_numpy()
    fit = pb.fit("sbp ~ age", SURVEY, weights="w", robust=False)
    assert fit.combined.std_error == approx(expected)
    SURVEY.to_csv("d.csv", index=False)
    arguments = "fit", "d.csv", "sbp ~ age", "--weights", "w"
    assert "precision weights" in command(*arguments, "--robust", "no").stdout
    assert "sampling weights" in command(*arguments, "-o", "r.html").stdout
    assert "taken as sampling weights" in open("r.html", encoding="utf-8").read()  # noqa: SIM115


def test_isni_under_sampling_weights_is_free_of_their_scale():
    data = SURVEY.assign(died=cohort()["died"])
    large, small = (pb.isni("died ~ age", data, weights=w) for w in ("w", "w / 1e5"))
    assert large.standardized == approx(small.standardized)
    assert large.std_error == approx(pb.fit("died ~ age", data, weights="w").combined.std_error)
    with pytest.raises(pb.PybridgeError, match="frequency weights"):
        pb.selection_model("died ~ age", data, weights="w")


def test_weighted_cox_errors_are_coxphs():
    data = pb.read(STORED / "cox-sampling-weights.csv")
    found = table(pb.fit("Surv(time, dead) ~ x + z", data, weights="w"))
    assert found.loc["x", "std_error"] == approx(0.12452, abs=1e-5)


def test_each_imputation_has_its_own_subgroup():
    """mice's pool gives 0.34985 (SE 0.1269)."""
    imputed = pb.from_long(STORED / "subgroup-by-weights-on-imputed-column.csv")
    found = table(pb.fit("y ~ age", imputed, weights="bmi >= 30")).loc["age"]
    assert [found["estimate"], found["std_error"]] == approx([0.34985, 0.1269], abs=1e-4)


def test_each_imputation_has_its_own_cox_weights():
    formula = "Surv(time, status) ~ age"
    imputed = pb.impute(survival(), formula=formula, m=3, seed=1)
    alone = [pb.fit(formula, data, weights="bmi^3").estimates[0] for data in imputed]
    assert pb.fit(formula, imputed, weights="bmi^3").estimates == approx(np.array(alone))


@pytest.mark.parametrize("formula", ["died ~ age + rare", "Surv(sbp, died) ~ age + rare"])
def test_a_sandwich_does_not_make_separation_significant(formula):
    """Weights that hardly differ from 1 must give the unweighted inference."""
    rare = (SURVEY["died"] == 0) & (SURVEY.index % 40 == 0)
    data = SURVEY.assign(rare=rare * 1, w=1 + SURVEY.index % 2 / 1000)
    plain = pb.fit(formula, data)
    fits = [pb.fit(formula, data, weights="w"), pb.fit(formula, data, robust=True)]
    if "Surv" not in formula:
        holes = data.assign(died=data["died"].mask(data.index == 1))
        fits.append(pb.ipw(formula, holes, missing_model="~ 1"))
    assert plain.firth
    for fit in fits:
        assert fit.combined.std_error[-1] == approx(plain.combined.std_error[-1], rel=0.02)


def test_whole_weights_with_robust_errors_are_called_sampling_weights():
    data = SURVEY.assign(w=1 + SURVEY.index % 3)
    assert pb.fit("died ~ age", data, weights="w").weight_kind == "frequency"
    assert pb.fit("died ~ age", data, weights="w", robust=True).weight_kind == "sampling"
