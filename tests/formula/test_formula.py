"""Formulas mean what they mean in R. tests/rbridge/test_formulas.py compares them with R itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort, notice, survival

DATA = cohort(holes=False).assign(
    k=np.arange(400) % 4,
    k3=2 + 3 * (np.arange(400) % 3),
    blood=np.tile(["A", "B", "AB", "O", "O"], 80),
    old=lambda data: data["age"] > 60,
)


def estimates(terms, data=DATA):
    return pb.fit(f"sbp ~ {terms}", data).estimates[0]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("I(age + k %in% c(1, 2))", "I(age + (k == 1 | k == 2))"),
        ("I(2 * k %% 3)", "I(2 * (k - 3 * floor(k / 3)))"),
        ("I(-k^2)", "I(0 - k * k)"),
        ("I(2^-k)", "I(1 / 2^k)"),
        ("I(!k > 1 & age > 60)", "I(k <= 1 & age > 60)"),
        ('I(blood %in% "AB")', 'I(blood == "AB")'),
        ("I(k %in% 2)", "I(k == 2)"),
        ("I(k %in% 1:2)", "I(k > 0 & k < 3)"),
        ("age %in% site", "age:site"),
        ("(1 + age) * site", "age * site"),
        ("(age + bmi + k)^99", "age * bmi * k"),
        ("I(age > 60):bmi", "factor(age > 60):bmi"),
        ("old:bmi", "factor(age > 60):bmi"),
        ("relevel(factor(k3), ref = 2)", 'relevel(factor(k3), ref = "5")'),
        ("scale(age, scale = FALSE)", "I(age - mean(age))"),
        ("cut(k, c(0, 1, 3), include.lowest = TRUE)", "I(k > 1)"),
        ("cut(k, c(0, 1, 3), inc = T)", "I(k > 1)"),
    ],
)
def test_two_spellings_of_one_model(typed, meant):
    assert estimates(typed) == approx(estimates(meant))


def test_a_margin_counts_only_if_it_comes_earlier():
    """Each blood group has its own slope, and the sites differ from those."""
    fit = pb.fit("sbp ~ blood + site + age:blood + age:site", DATA)
    assert len(fit.terms) == 1 + 3 + 2 + 4 + 2
    assert np.isfinite(fit.estimates).all()


def test_in_is_false_for_a_missing_value_and_says_so():
    data = DATA.assign(k=DATA["k"].mask(DATA.index < 30))
    fit = pb.fit("sbp ~ I(k %in% 1:2)", data)
    assert fit.n == 400
    assert "30 incomplete rows" in notice(fit, "in_is_false_for_missing").fact
    imputed = pb.impute(data[["sbp", "k"]], derived={"middle": "k %in% 1:2"}, m=2, seed=1)
    completed = imputed.complete(0)
    assert (completed["middle"] == completed["k"].isin([1, 2])).all()


def test_a_column_that_is_taken_away_costs_no_rows():
    data = DATA[["sbp", "age"]].assign(bmi=DATA["bmi"].mask(DATA.index < 100))
    assert pb.fit("sbp ~ . - bmi", data).n == 400


def test_a_long_formula_can_be_pickled():
    wide = pd.DataFrame({f"x{j}": np.cos(j * DATA["age"]) for j in range(1, 301)}).join(DATA["sbp"])
    assert len(pickle.loads(pickle.dumps(pb.fit("sbp ~ .", wide))).terms) == 301


def test_surv_takes_its_arguments_by_name():
    named = pb.fit("Surv(event = status, time = time) ~ age", survival())
    assert named.estimates == approx(pb.fit("Surv(time, status) ~ age", survival()).estimates)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("age - agee", "no column 'agee'"),
        ("age - system('true')", "cannot call 'system'"),
        ("ns(age, dof = 3)", "no argument 'dof'. It takes x, df, knots"),
        ("ns(pmax(k - 2, 0), 2)", "most values are at one end"),
        ("relevel(factor(k3), ref = 8)", 'write ref = "8"'),
        ("I(1 < k < 3)", "out of place"),
        ("I(age + c(1, 2))", "Cannot make sense"),
        ("age > 60", "inside I"),
        ("1:age", "no variable to cross"),
        ("age + offset(site)", "cannot be an offset"),
    ],
)
def test_what_is_refused(terms, message):
    with pytest.raises(pb.PybridgeError, match=message):
        estimates(terms)


def test_a_spline_is_fitted_and_tested_as_an_r_user_types_it(command):
    pb.demo_cohort().to_csv("icu.csv", index=False)
    shown = command("fit", "icu.csv", "delirium ~ splines::ns(apache,3)", "--test", "ns(apache,3)")
    assert "test of ns(apache, 3)" in shown.stdout


def test_a_fit_says_that_the_imputations_took_numbers_as_levels(tmp_path):
    data = pb.demo_cohort()[["delirium", "apache"]]
    pb.impute(data.assign(site=data.index % 4 + 1), m=2, seed=1).save(tmp_path / "made.pbi")
    fit = pb.fit("delirium ~ site", pb.load(tmp_path / "made.pbi"))
    assert notice(fit, "read_as_categories").columns == ("site",)
