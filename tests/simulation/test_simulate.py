import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort, notice

WHOLE = cohort(20_000, holes=False)[["age", "bmi", "sbp"]]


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


def test_a_replicate_that_lacks_the_reference_level_is_not_compared_with_the_truth():
    data = WHOLE[:120].assign(group=["a"] * 2 + ["b", "c"] * 59)
    data["sbp"] += 200 * (data["group"] != "a")
    options = {"methods": "full_data", "replicates": 40, "seed": 1, "workers": 1}
    assert pb.simulate("sbp ~ age + group", data, **options).tidy()["bias"][1:].abs().max() < 5
