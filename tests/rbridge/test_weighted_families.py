"""Weighted negative binomial, ordinal and multinomial models against MASS and nnet."""

import pytest

import pybridge as pb
from pybridge.models import regression
from tests.families.test_likelihood import HOLES, each_family, fit
from tests.support import agreeing

IMPUTED = pb.impute(HOLES, m=4, seed=1)
OPTIONS = {
    "frequency": {"weights": "k"},
    "large frequency": {"weights": "1000 * k", "robust": False},
    "sampling": {"weights": "w"},
    "whole sampling": {"weights": "round(w)"},
    "stated sampling": {"weights": "k", "robust": True},
    "stated frequency": {"weights": "k / 7", "robust": False},
    "subgroup": {"weights": "bmi > 26"},
    "robust": {"robust": True},
}


@each_family
@pytest.mark.parametrize("name", OPTIONS)
def test_complete_case_and_pooled_fits(family, name):
    assert agreeing(fit(family, HOLES, **OPTIONS[name]))
    assert agreeing(fit(family, IMPUTED, **OPTIONS[name]))


def test_an_offset_and_an_aliased_term():
    terms = "bmi + I(2 * bmi) + site + offset(log(age))"
    assert agreeing(fit("negative_binomial", HOLES, terms, weights="w"))


@each_family
@pytest.mark.parametrize("weights", ["k", "w"])
def test_tests_and_contrasts(family, weights):
    for data in (HOLES, IMPUTED):
        found = fit(family, data, weights=weights)
        assert agreeing(found.test(["bmi", "smoker"]))
        assert agreeing(found.test("bmi", method="D2"))
        assert agreeing(found.contrast({found.slopes[0]: 2, found.slopes[-1]: -1}))


@each_family
def test_r_judges_the_kind_of_weights_itself(family, monkeypatch):
    monkeypatch.setattr(regression, "kind_of_weights", lambda *_: "frequency")
    assert "differ" in set(pb.check_r(fit(family, weights="w / 7000")).tidy()["verdict"])
