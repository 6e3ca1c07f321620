"""Deleting values, simulations, and the size of Little's test."""

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.validity import size
from tests.support import cohort, notice

WHOLE = cohort(20_000, holes=False)[["age", "bmi", "sbp"]]


@pytest.mark.parametrize(
    ("options", "slopes"),
    [
        ({"mechanism": "mcar"}, [0, 0, 0]),
        ({"mechanism": "covariate", "depends_on": "age"}, [1.5, 0, 0]),
        ({"mechanism": "mar", "depends_on": "sbp"}, [0, 0, 1.5]),
        ({"mechanism": "mnar"}, [0, 1.5, 0]),
    ],
)
def test_cells_go_by_the_stated_model(options, slopes):
    holed = pb.ampute(WHOLE, "bmi", rate=0.25, strength=1.5, seed=1, **options)
    lost = holed["bmi"].isna()
    fit = pb.fit("lost ~ scale(age) + scale(bmi) + scale(sbp)", WHOLE.assign(lost=lost))
    assert lost.mean() == approx(0.25, abs=0.01)
    assert fit.estimates[0, 1:] == approx(slopes, abs=0.09)
    assert holed.fillna(WHOLE).equals(WHOLE)


@pytest.mark.parametrize(("mechanism", "slopes"), [("mar", [1, 0]), ("mnar", [0, 1])])
def test_dropout_is_monotone_and_follows_the_stated_visit(mechanism, slopes):
    data = pb.demo_trial(subjects=8000, complete=True)
    shuffled = data.sample(frac=1, random_state=0)
    holed = pb.ampute(
        shuffled, "score", mechanism=mechanism, rate=0.4, id="id", time="visit", seed=1
    )
    found = pb.dropout(holed, "score", id="id", time="visit")
    assert found.with_gaps == 0
    assert found.dropouts / 8000 == approx(0.4, abs=0.015)
    z, lost = data["score"] / data["score"].std(), holed["score"].sort_index().isna()
    risk = data.assign(now=z, before=z.shift(), lost=lost)[
        (data["visit"] > 0) & ~lost.shift(fill_value=True)
    ]
    risk = pb.declare(risk, independent=True)  # as the rows of a discrete-time hazard model are
    assert pb.fit("lost ~ before + now", risk).estimates[0, 1:] == approx(slopes, abs=0.12)


def test_a_simulation_shows_what_theory_says():
    """Where a predictor's being missing follows the outcome, complete cases are biased."""
    data, formula = cohort(600, holes=False), "sbp ~ smoker + age"
    methods = ["full_data", "complete_cases", "imputation"]
    options = {"columns": "smoker", "depends_on": ["sbp"], "strength": 2.5, "rate": 0.4, "m": 5}
    result = pb.simulate(
        formula, data, methods=methods, replicates=100, seed=1, workers=1, **options
    )
    rows = result.tidy().query("term == 'smoker'").set_index("method")
    assert rows["truth"].to_numpy() == approx(pb.fit(formula, data).coefficients["smoker"])
    assert (
        rows.loc["complete_cases", "coverage"]
        < 0.4
        < 0.88
        < rows.loc[methods[::2], "coverage"].min()
    )
    assert rows["bias_mc"].to_numpy() == approx(rows["empirical_se"].to_numpy() / 10)


def test_the_demo_design_counts_true_and_false_risk_factors():
    result = pb.simulate(replicates=30, seed=1, workers=1)
    found, rates = result.selection.set_index("method"), result.selection_rates
    real = rates[rates["truth"] != 0]
    assert len(real) == 4
    assert real["two_stage"].sum() == approx(found.loc["two_stage", "true_found"])
    assert found["true_found"].idxmax() == "full_data_selection"
    assert (found["false_found"] < 0.7).all()


def test_a_method_that_fails_is_counted():
    result = pb.simulate(
        design="trial", methods=["gee", "category"], replicates=3, seed=1, workers=1
    )
    assert "3 of 3" in notice(result, "replicates_failed").fact
    assert result.tidy().groupby("method")["replicates"].max().to_dict() == {
        "category": 0,
        "gee": 3,
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.simulate("sbp ~ bmi", cohort()), "complete data"),
        (lambda: pb.simulate("sbp ~ bmi"), "formula and complete data"),
        (lambda: pb.simulate(methods=["imputaton"]), "Did you mean"),
        (lambda: pb.simulate(design="trial", methods=["two_stage"]), "independent rows"),
        (lambda: pb.ampute(WHOLE, "bmi", rate=30), "between 0 and 1"),
        (lambda: pb.ampute(WHOLE, "bmi", depends_on="bmi"), "MNAR"),
        (lambda: pb.ampute(WHOLE, "bmi", mechanism="covariate"), "depends_on"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pb.PybridgeError, match=message):
        call()


def test_littles_test_keeps_its_size_where_chi_square_does_not():
    """A quick run of benchmarks/validity.py."""
    usual, ours = size("Log-normal, some small patterns", 80, workers=1)
    assert usual > 0.15
    assert ours <= 0.11
    assert np.ptp(size("Normal, few patterns", 40, workers=1)) == 0


def test_a_replicate_that_lacks_the_reference_level_is_not_compared_with_the_truth():
    data = WHOLE[:120].assign(group=["a"] * 2 + ["b", "c"] * 59)
    data["sbp"] += 200 * (data["group"] != "a")
    options = {"methods": "full_data", "replicates": 40, "seed": 1, "workers": 1}
    assert pb.simulate("sbp ~ age + group", data, **options).tidy()["bias"][1:].abs().max() < 5
