import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import cohort, notice, real, survival, table

DATA = cohort(holes=False).assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)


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
    model = smf.glm(formula, DATA, family=getattr(sm.families, theirs)(), var_weights=DATA["w"])
    expected = model.fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    found = pb.fit(formula, DATA, family=family, weights="w", robust=robust).tidy()
    assert found["estimate"].to_numpy() == approx(expected.params.to_numpy(), rel=1e-6)
    assert found["std_error"].to_numpy() == approx(expected.bse.to_numpy(), rel=1e-6)


def test_an_offset_may_be_an_option_or_a_term():
    expected = smf.poisson("visits ~ age", DATA, exposure=DATA["years"]).fit(disp=False).params
    for fit in (
        pb.fit("visits ~ age + offset(log(years))", DATA, family="poisson"),
        pb.fit("visits ~ age", DATA, family="poisson", offset="log(years)"),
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
    fit = pb.fit("sbp ~ age + I(12 * age + 5) + bmi", DATA)
    assert np.isnan(fit.estimates[0, 2])
    assert "I(12 * age + 5)" in notice(fit, "not_estimable").fact
    assert np.allclose(table(fit).dropna(), table(pb.fit("sbp ~ age + bmi", DATA)))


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
    counts = DATA.assign(visits=DATA["visits"].where(DATA["site"] != "west", 0))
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


def test_the_event_is_stated_and_can_be_chosen():
    data = DATA.assign(state=np.where(DATA["died"], "dead", "living"))
    default, chosen = pb.fit("state ~ age", data), pb.fit("state ~ age", data, event="dead")
    assert "state = 'living'" in notice(default, "event").fact
    assert chosen.estimates == approx(-default.estimates)
    assert chosen.estimates == approx(pb.fit("died ~ age", data).estimates)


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
        pb.fit(formula, DATA, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "sbp ~ __import__('os').system('true')",
        "sbp ~ I(age.__class__)",
        "sbp ~ eval('1')",
        "sbp ~ {age}",
        "sbp ~ I([1][0])",
        "sbp ~ I(lambda: 1)",
        "sbp ~ I(age)(age)",
        "sbp ~ I(9^9^9^9)",
        "sbp ~ exp(age, age)",
        "sbp ~ " + " * ".join(f"I(age + {k})" for k in range(40)),
        "sbp ~ " + "(" * 5000 + "age" + ")" * 5000,
        "sbp ~ age" + " - bmi" * 5000,
        "sbp ~",
        "sbp",
        "~ age",
        "sbp ~ age +",
        "sbp ~ (1 | site)",
        "sbp ~ I(site + 1)",
        "sbp ~ log(age",
        "sbp ~ 2 * age",
        "sbp ~ I(c(age))",
        "sbp ~ I(age is age)",
    ],
)
def test_a_formula_is_never_code(formula):
    with pytest.raises(pb.PybridgeError):
        pb.fit(formula, DATA)


def test_awkward_names_need_no_backticks():
    data = DATA.rename(
        columns={"sbp": "BP (mmHg)", "age": "if", "bmi": "body-mass index", "w": "a.b"}
    )
    fit = pb.fit("BP (mmHg) ~ if + log(body-mass index) + a.b", data)
    assert fit.estimates == approx(pb.fit("sbp ~ age + log(bmi) + w", DATA).estimates)


def test_contrasts_predictions_and_marginal_effects_against_statsmodels():
    theirs = smf.logit("died ~ site + age + smoker", DATA).fit(disp=False)
    fit = pb.fit("died ~ site + age + smoker", DATA)
    contrast, expected = (
        fit.contrast({"site[north]": 1, "site[west]": -1}).tidy(),
        theirs.t_test([0, 1, -1, 0, 0]),
    )
    assert contrast.loc[0, ["estimate", "std_error"]].tolist() == approx(
        [expected.effect[0], expected.sd[0, 0]]
    )
    new = DATA.query("site == 'west'").head(3)
    assert np.allclose(fit.predict(new), theirs.get_prediction(new).summary_frame())
    margins = theirs.get_margeff(dummy=True).summary_frame().iloc[:, :2]
    for name in ("age", "smoker"):
        assert np.allclose(fit.effects(name).tidy()[["estimate", "std_error"]], margins.loc[name])
    risks = [theirs.predict(DATA.assign(smoker=value)).mean() for value in (0, 1)]
    assert fit.effects("smoker", scale="ratio").tidy(exponentiate=True)["estimate"][0] == approx(
        risks[1] / risks[0]
    )
    smaller = smf.logit("died ~ age + smoker", DATA).fit(disp=False)
    assert 2 * fit.test("site", method="D3").statistic == approx(2 * (theirs.llf - smaller.llf))
    assert fit.predict(new.assign(age=[60, 61, 99], smoker=0))["estimate"].is_monotonic_increasing
    with pytest.raises(pb.PybridgeError, match="changes in steps"):
        pb.fit("died ~ I(age > 60)", DATA).effects("age")
    with pytest.raises(pb.PybridgeError, match="never saw: 'south'"):
        fit.predict(new.assign(site="south"))
