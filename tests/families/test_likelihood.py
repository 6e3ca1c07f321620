"""Negative binomial, ordinal and multinomial models, with and without weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import cohort, table

RANDOM = np.random.default_rng(1)
SURVEY = cohort(holes=False).assign(
    bursts=lambda d: d["visits"] * RANDOM.poisson(2, 400),
    k=RANDOM.integers(0, 5, 400),
    w=RANDOM.uniform(5000, 30000, 400),
)
HOLES = SURVEY.assign(bmi=cohort()["bmi"])
OUTCOMES = {"negative_binomial": "bursts", "ordinal": "grade", "multinomial": "site"}
each_family = pytest.mark.parametrize("family", OUTCOMES)


def fit(family, data=SURVEY, terms="bmi + smoker", **options):
    return pb.fit(f"{OUTCOMES[family]} ~ {terms}", data, family=family, **options)


def assert_alike(one, other):
    assert one.estimates == approx(other.estimates, rel=1e-7, nan_ok=True)
    assert one.covariances == approx(other.covariances, rel=1e-7, nan_ok=True)


@each_family
@pytest.mark.parametrize("terms", ["bmi + I(2 * bmi) + smoker", "1"])
def test_frequency_weights_are_repeated_rows(family, terms):
    weighted = fit(family, terms=terms, weights="k")
    assert (weighted.weight_kind, weighted.robust) == ("frequency", None)
    assert_alike(weighted, fit(family, SURVEY.loc[SURVEY.index.repeat(SURVEY["k"])], terms))


@each_family
def test_sampling_weights_are_free_of_scale(family):
    first, *others = (fit(family, weights=w) for w in ("w", "w / 1e9", "w * 1e6"))
    assert (first.weight_kind, first.robust) == ("sampling", "HC0")
    for other in others:
        assert_alike(first, other)
    assert_alike(fit(family, weights="0 * w + 0.3"), fit(family, robust=True))


@each_family
def test_robust_states_the_kind_of_weights(family):
    assert_alike(fit(family, weights="k", robust=True), fit(family, weights="k / 7"))
    sevenths = fit(family, weights="k / 7", robust=False)
    assert sevenths.weight_kind == "frequency"
    assert sevenths.covariances == approx(7 * fit(family, weights="k").covariances)


@pytest.mark.parametrize("weights", ["k", "w"])
def test_two_levels_give_logistic_regression(weights):
    logistic, multinomial, ordinal = (
        pb.fit("died ~ bmi + site", SURVEY, family=family, weights=weights)
        for family in ("binomial", "multinomial", "ordinal")
    )
    assert_alike(multinomial, logistic)
    assert ordinal.combined.std_error == approx(np.roll(logistic.combined.std_error, -1))
    assert ordinal.test("site").p_value == approx(logistic.test("site").p_value)


@pytest.mark.parametrize("scale", [1, 700])
@pytest.mark.parametrize("errors", ["nonrobust", "HC0"])
def test_negative_binomial_against_statsmodels(errors, scale):
    data = SURVEY.assign(bursts=SURVEY["bursts"] * scale)
    ours = fit("negative_binomial", data, robust=errors == "HC0").combined
    model = smf.negativebinomial("bursts ~ bmi + smoker", data)
    start = np.append(ours.estimate[:-1], np.exp(ours.estimate[-1])).round(2)
    theirs = model.fit(start, method="newton", cov_type=errors, disp=False)
    alpha = theirs.params["alpha"]
    assert ours.estimate == approx([*theirs.params[:-1], np.log(alpha)])
    assert ours.std_error == approx([*theirs.bse[:-1], theirs.bse["alpha"] / alpha])


def test_intervals_cover_when_sampling_depends_on_the_outcome():
    random, covered = np.random.default_rng(2), []
    for _ in range(600):
        x = random.normal(size=1500)
        utility = np.outer(x, [0, 0.5, 1]) + random.gumbel(size=(1500, 3))
        outcomes = {
            "negative_binomial": random.poisson(np.exp(0.5 * x) * random.gamma(1, 1, 1500)),
            "ordinal": np.digitize(0.5 * x + random.logistic(size=1500), [0, 1]),
            "multinomial": utility.argmax(axis=1),
        }
        for family, y in outcomes.items():
            chance = np.where((y == 1) == (x > 0), 0.6, 0.15)
            data = pd.DataFrame({"x": x, "y": y, "w": 1 / chance})[random.random(1500) < chance]
            found = pb.fit("y ~ x", data, family=family, weights="w")
            slope = table(found).loc[found.slopes[0]]
            covered.append(slope["conf_low"] < 0.5 < slope["conf_high"])
    assert np.reshape(covered, (-1, 3)).mean(axis=0) == approx(0.95, abs=0.04)


@each_family
@pytest.mark.parametrize("weights", ["k", "w", "bmi^3", "bmi > 26"])
def test_each_imputation_is_weighted_as_it_would_be_alone(family, weights):
    imputed = pb.impute(HOLES, m=2, iterations=1, seed=1)
    pooled = fit(family, imputed, weights=weights)
    alone = [fit(family, data, weights=weights).covariances[0] for data in imputed]
    assert pooled.covariances == approx(np.array(alone))


@each_family
def test_a_term_in_an_interaction_is_tested_at_its_partners_mean(family):
    averaged = fit(family, terms="bmi * smoker", weights="w").test("smoker")
    centred = fit(family, terms="scale(bmi) * smoker", weights="w")
    assert averaged.statistic == approx(centred.wald(centred.positions(["smoker"])).statistic)


def test_pooled_df_count_people_under_frequency_weights():
    imputed = pb.impute(HOLES, m=2, iterations=1, seed=1)
    assert fit("ordinal", imputed, weights="k").complete_df == SURVEY["k"].sum() - 4
    assert fit("ordinal", imputed, weights="w").complete_df == 400 - 4


def test_a_level_that_only_some_imputations_have_is_refused(tmp_path):
    data = SURVEY[["age"]].assign(y=np.arange(400) % 3 * 2.0)
    sets = [data.assign(y=data["y"].mask(data.index < 5, value)) for value in (np.nan, 0, 1)]
    long = pd.concat(one.assign(**{".imp": j, ".id": data.index}) for j, one in enumerate(sets))
    long.to_csv(tmp_path / "long.csv", index=False)
    with pytest.raises(pb.PybridgeError, match="only some imputations"):
        pb.fit("y ~ age", pb.from_long(tmp_path / "long.csv"), family="multinomial")


@each_family
@pytest.mark.parametrize("weights", [None, "k", "w", "k * 1e-8"])
def test_separation_is_refused_under_any_weights(family, weights):
    lowest = (SURVEY["bursts"] == 0) & (SURVEY["grade"] == "mild") & (SURVEY["site"] == "east")
    with pytest.raises(pb.PybridgeError, match="did not converge"):
        fit(family, SURVEY.assign(rare=lowest * 1), "bmi + rare", weights=weights)


@pytest.mark.parametrize("weights", [None, "k", "w"])
def test_counts_that_are_not_overdispersed_are_refused(weights):
    with pytest.raises(pb.PybridgeError, match="use poisson"):
        fit("negative_binomial", SURVEY.assign(bursts=np.arange(400) % 3 + 2), weights=weights)


@each_family
def test_what_does_not_apply_is_refused(family):
    weighted = fit(family, weights="w")
    for reason, call in [
        ("one kind of robust", lambda: fit(family, robust="HC3")),
        ("firth does not apply", lambda: fit(family, robust=True, firth=True)),
        ("needs an intercept", lambda: fit(family, terms="0 + bmi", weights="w")),
        ("cannot be negative", lambda: fit(family, weights="k - 1")),
        ("Use D1", lambda: weighted.test("bmi", method="D3")),
        ("need a GLM", lambda: weighted.predict(SURVEY)),
        ("need a GLM", lambda: weighted.effects("bmi")),
        ("take a GLM", weighted.checks),
    ]:
        with pytest.raises(pb.PybridgeError, match=reason):
            call()


@each_family
def test_the_command_and_its_report_name_the_weights(family, command):
    SURVEY.assign(grade=SURVEY["grade"].cat.codes).to_csv("d.csv", index=False)
    arguments = "fit", "d.csv", f"{OUTCOMES[family]} ~ bmi", "--family", family, "--weights"
    assert "frequency weights" in command(*arguments, "k").stdout
    assert "sampling weights" in command(*arguments, "w", "-o", "r.html").stdout
    page = Path("r.html").read_text(encoding="utf-8")
    assert "taken as sampling weights" in page
    assert "robust (HC0) standard errors" in page
