import json

import numpy as np
import pytest

import pybridge as pb
from tests.support import (
    DATA,
    ISNI_CASES,
    real,
)


def call_isni(args, data):
    terms, _, missing = args["formula"].split("~")[1].partition("|")
    covariance = {"CS": "cs", "AR1": "ar1", "UN": "common_variance"}.get(args.get("cortype"))
    model = (
        pb.MMRM("id", "time", covariance=covariance)
        if covariance
        else pb.Mixed("id", "time", random=args["random"])
    )
    return pb.isni(
        f"y ~ {terms}",
        data,
        model=model,
        missing_model=missing and f"~ {missing}",
        weights=args.get("weights"),
    )


@pytest.mark.parametrize(
    "case", [c for c in ISNI_CASES if c["function"] != "isniglm"], ids=lambda c: c["name"]
)
def test_longitudinal_isni_is_the_true_derivative(case):
    data = (
        pb.read(DATA / "isni" / case["data"])
        .drop(columns=["g", "gp", "yp"])
        .sample(frac=1, random_state=1)
    )
    result, truth = call_isni(case["args"], data), case["truth"]
    index = result.misni if case["args"]["misni"] == "TRUE" else result.isni
    for ours, key in [(index, "isni"), (result.estimate, "coefficients"), (result.std_error, "se")]:
        assert np.abs(ours - truth[key]).max() < 1e-6 * np.abs(truth[key]).max()


def test_qolef_matches_the_isni_package_within_its_convention():
    cases = {c["name"]: c for c in json.loads(real("isni_expected.json").read_text())["cases"]}
    for name in ("qolef_mgm_cs", "qolef_lmm"):
        result, theirs = (
            call_isni(cases[name]["args"], pb.read(real("qolef.csv"))),
            cases[name]["r"]["isni"],
        )
        assert np.abs(result.isni + result.convention - theirs).max() < 1e-3 * np.abs(theirs).max()
