import json

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, ISNI_CASES, cohort, notice, real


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
