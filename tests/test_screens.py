import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, ISNI_CASES, cohort, notice, real, table


def call_isni(args, data):
    """The arguments of isniglm, in our spelling."""
    left, right = args["formula"].split("~")
    terms, _, missing = right.partition("|")
    options = {key: args.get(key) for key in ("family", "weights", "offset")}
    return pb.isni(
        f"{left.split('|')[0]} ~ {terms}", data, missing_model=missing and f"~ {missing}", **options
    )


@pytest.mark.parametrize(
    "case", [c for c in ISNI_CASES if c["function"] == "isniglm"], ids=lambda c: c["name"]
)
def test_isni_is_the_true_derivative(case):
    data, truth = pb.read(DATA / "isni" / case["data"]), case["truth"]
    if "incomplete_auxiliary" in case["name"]:
        with pytest.raises(pb.PybridgeError, match=r"'auxna'.*Impute first"):
            call_isni(case["args"], data)
        return
    result = call_isni(case["args"], data)
    assert [term.replace("[", "").replace("]", "") for term in result.terms] == case["terms"]
    assert np.abs(result.isni - truth["isni"]).max() < 1e-6 * np.abs(truth["isni"]).max()
    for ours, theirs in [("estimate", "coefficients"), ("std_error", "se"), ("c", "c")]:
        assert result.tidy()[ours].tolist() == approx(truth[theirs], rel=1e-6)


def test_isni_on_the_sos_survey_matches_the_isni_package():
    for case in json.loads(real("isni_expected.json").read_text())["cases"][:2]:
        found = call_isni(case["args"], pb.read(real("sos.csv"), types=case["factor_levels"])).isni
        assert np.abs(found - case["r"]["isni"]).max() < 1e-3 * np.abs(case["r"]["isni"]).max()


def test_isni_on_imputations_keeps_the_outcome_missing_and_averages():
    data = cohort()
    imputed = pb.impute(data, m=4, seed=1)
    options = {"missing_model": "~ age + grade"}
    result = pb.isni("died ~ bmi + site", imputed, **options)
    each = [
        pb.isni("died ~ bmi + site", d.assign(died=data["died"]), **options).isni for d in imputed
    ]
    assert result.isni == approx(np.mean(each, axis=0))
    assert result.n_missing == data["died"].isna().sum()
    assert notice(pb.isni("died ~ bmi", data), "isni_understated").columns == ("bmi",)


def test_little_with_one_incomplete_column_is_a_two_sample_comparison():
    data = cohort()[["age", "bmi"]]
    between = data.groupby(data["bmi"].isna())["age"].transform("mean").var(ddof=0)
    test = pb.mcar_test(data)
    assert test.statistic == approx(len(data) * between / data["age"].var(ddof=0))
    assert test.df == 1
    assert test.tidy()["contribution"].sum() == approx(test.statistic)


def test_little_holds_its_level_under_mcar():
    random = np.random.default_rng(1)
    draws = (
        pd.DataFrame(random.normal(size=(200, 3)).cumsum(axis=1)).mask(
            random.random((200, 3)) < 0.2
        )
        for _ in range(400)
    )
    assert 0.025 < np.mean([pb.mcar_test(data).p_value < 0.05 for data in draws]) < 0.08


def test_pairs_never_observed_together():
    data = cohort(holes=False)[["age", "bmi", "sbp"]]
    data.loc[:199, "bmi"], data.loc[200:, "sbp"] = np.nan, np.nan
    test = pb.mcar_test(data)
    assert test.statistic == approx(pb.mcar_test(data[["age", "bmi"]]).statistic)
    assert notice(test, "never_observed_together").columns == ("bmi", "sbp")
    assert np.isnan(pb.em(data).covariance.loc["bmi", "sbp"])


def test_em_that_slides_towards_singularity_is_refused():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(24, 10))).mask(random.random((24, 10)) < 0.35)
    with pytest.raises(pb.PybridgeError, match="normal model cannot be fitted"):
        pb.mcar_test(data)


def test_em_equals_the_closed_form_for_monotone_data():
    data = cohort()[["age", "bmi"]]
    slope, intercept = np.polyfit(*data.dropna().to_numpy().T, 1)
    found = pb.em(data)
    assert table(found).loc["bmi", "mean"] == approx(intercept + slope * data["age"].mean())
    assert found.covariance.loc["age", "bmi"] == approx(slope * data["age"].var(ddof=0))


def test_patterns():
    data = pd.DataFrame(
        {"a": [1.0, 2, 3, 4, 5, 9], "b": [1, 2, 3, 5, 4, None], "c": [1, 2, 4, None, None, None]}
    )
    found = pb.patterns(data)
    assert (found.complete_rows, found.pattern_count, found.monotone) == (3, 3, True)
    assert found.tidy()["missing"].tolist() == [0, 1, 3]
    assert found.patterns[["missing", "rows"]].to_numpy().tolist() == [
        [(), 3],
        [("c",), 2],
        [("b", "c"), 1],
    ]
    assert found.comparison["std_difference"][0] == approx((6 - 2) / np.sqrt((1 + 7) / 2))
    assert not pb.patterns(data.assign(a=[None, 2, 3, 4, 5, 6])).monotone
