import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, notice, real, survival, table

COHORT = cohort(holes=False).assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)
RANDOM = np.random.default_rng(0)
SURVEY = cohort(holes=False).assign(w=RANDOM.uniform(5000, 30000, 400))
STORED = DATA / "models"


@pytest.mark.filterwarnings("ignore:The InversePower link", "ignore:.*link function")
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("outcome", "family", "theirs"),
    [
        ("sbp", "gaussian", "Gaussian"),
        ("died", "binomial", "Binomial"),
        ("visits", "poisson", "Poisson"),
        ("sbp", "gamma", "Gamma"),
        ("sbp", "inverse_gaussian", "InverseGaussian"),
    ],
)
def test_glm_against_statsmodels(outcome, family, theirs, robust):
    formula = f"{outcome} ~ site + age + smoker + age:smoker"
    model = smf.glm(formula, COHORT, family=getattr(sm.families, theirs)(), var_weights=COHORT["w"])
    expected = model.fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    found = pb.fit(formula, COHORT, family=family, weights="w", robust=robust).tidy()
    assert found["estimate"].to_numpy() == approx(expected.params.to_numpy(), rel=1e-6)
    assert found["std_error"].to_numpy() == approx(expected.bse.to_numpy(), rel=1e-6)


def test_an_offset_may_be_an_option_or_a_term():
    expected = smf.poisson("visits ~ age", COHORT, exposure=COHORT["years"]).fit(disp=False).params
    for fit in (
        pb.fit("visits ~ age + offset(log(years))", COHORT, family="poisson"),
        pb.fit("visits ~ age", COHORT, family="poisson", offset="log(years)"),
    ):
        assert fit.estimates[0] == approx(expected.to_numpy())


def test_hers_tables_11_1_and_11_8():
    hers = pb.read(real("hers_nodm_visit4_only.csv"))
    first = pb.fit("sbp ~ glucose + white + bmi", hers)
    assert first.estimates[0] == approx([132.716, 0.0294818, -1.537906, 0.0644021], rel=2e-6)
    assert table(first)["std_error"].tolist() == approx(
        [3.29506, 0.0126344, 1.689423, 0.0934208], rel=4e-6
    )
    figures = first.summary()
    assert (first.n, round(figures["r_squared"], 4), round(figures["adj_r_squared"], 4)) == (
        1385,
        0.0058,
        0.0037,
    )
    assert (
        round(figures["f_statistic"], 2),
        round(figures["f_p_value"], 4),
        round(figures["sigma"], 3),
    ) == (2.69, 0.045, 18.808)
    eighth = pb.fit("glucose ~ bmi + csmker + white + sbp + diabetes", hers)
    assert eighth.estimates[0] == approx(
        [69.66885, 0.4921757, 1.183684, 9.180278, 0.0342977, 60.45312], rel=2e-6
    )
    assert table(eighth)["std_error"].tolist() == approx(
        [8.108395, 0.1568229, 2.603247, 2.863755, 0.0447849, 1.977712], rel=2e-6
    )
    assert (eighth.n, round(eighth.summary()["sigma"], 3)) == (1355, 30.933)


def test_an_aliased_term_keeps_its_row():
    fit = pb.fit("sbp ~ age + I(12 * age + 5) + bmi", COHORT)
    assert np.isnan(fit.estimates[0, 2])
    assert "I(12 * age + 5)" in notice(fit, "not_estimable").fact
    assert np.allclose(table(fit).dropna(), table(pb.fit("sbp ~ age + bmi", COHORT)))


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    data = pd.DataFrame({"x": [0] * 30 + [1] * 12, "y": [0] * 20 + [1] * 22})
    fit = pb.fit("y ~ x", data)
    assert fit.firth
    assert fit.coefficients["x"] == approx(np.log(12.5 / 0.5 * 20.5 / 10.5))


@pytest.mark.parametrize("seed", range(10))
def test_separation_is_found_exactly_when_it_exists(seed):
    x = np.sort(np.random.default_rng(seed).normal(size=40 + 100 * seed))
    y = (x > 0.2).astype(int)
    assert pb.fit("y ~ x", pd.DataFrame({"x": x, "y": y})).firth
    y[[y.argmax() - 3, y.argmax() + 2]] = 1, 0
    assert not pb.fit("y ~ x", pd.DataFrame({"x": x, "y": y})).firth


def test_a_level_without_events_in_poisson_and_cox_models():
    counts = COHORT.assign(visits=COHORT["visits"].where(COHORT["site"] != "west", 0))
    fit = pb.fit("visits ~ site", counts, family="poisson")
    east, west = (counts.loc[counts["site"] == site, "visits"] for site in ("east", "west"))
    assert fit.coefficients["site[west]"] == approx(
        np.log(0.5 / len(west) * len(east) / (east.sum() + 0.5))
    )
    data = survival(120).assign(status=lambda d: d["status"] * (1 - d["smoker"]))
    cox = pb.fit("Surv(time, status) ~ smoker", data)
    model = sm.PHReg(data["time"], data[["smoker"]], data["status"], ties="efron")

    def penalised(beta):
        return model.loglike([beta]) + 0.5 * np.log(-model.hessian([beta])[0, 0])

    beta = cox.estimates[0, 0]
    assert cox.firth
    assert penalised(beta) > max(penalised(beta - 0.01), penalised(beta + 0.01))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("sbp ~ age", {"family": "binomial"}, "needs two values"),
        ("visits ~ age", {"family": "gamma"}, "positive"),
        ("site ~ age", {}, "3 levels"),
        ("sbp ~ log(visits)", {}, "undefined or infinite"),
        ("sbp ~ age", {"weights": "-w"}, "negative"),
        ("sbp ~ I(2 * sbp)", {}, "exactly"),
        ("sbp ~ age", {"family": "gausian"}, "Did you mean"),
        ("site ~ age", {"family": "ordinal"}, "order of the levels"),
        ("sbp ~ factor(age)", {}, "too few"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.fit(formula, COHORT, **options)


def test_times_that_differ_by_rounding_are_tied_as_in_coxph():
    data = pb.read(STORED / "cox-times-tied-up-to-rounding.csv")
    assert pb.fit("Surv(yrs, dead) ~ x + z", data).estimates[0, 0] == approx(0.51043, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("Surv(site, died) ~ age", {}),
        ("cbind(visits, site) ~ age", {}),
        ("sbp ~ age", {"weights": "grade"}),
        ("sbp ~ age", {"offset": "grade"}),
    ],
)
def test_a_factors_codes_are_not_numbers(formula, options):
    with pytest.raises(pb.PybridgeError, match="Give it as plain numbers"):
        pb.fit(formula, SURVEY, **options)


def test_a_term_that_some_imputations_lack_is_refused():
    imputed = pb.from_long(STORED / "cell-empty-in-two-of-twenty-imputations.csv")
    with pytest.raises(pb.PybridgeError, match=r"stage\[III]:trt.* in 2 of the 20"):
        pb.fit("y ~ stage * trt", imputed)


def test_thresholds_are_not_ratios():
    shown = pb.fit("grade ~ bmi", SURVEY, family="ordinal").shown()
    assert shown["odds_ratio"].notna().tolist() == [True, False, False]
