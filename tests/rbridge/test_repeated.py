"""Repeated measures and weighting against geepack, lme4, mmrm, sandwich and isni."""

import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import agreeing, checked, cohort

TRIAL = (
    trial(150, gaps=0.1)
    .sample(frac=1, random_state=1)
    .assign(count=lambda d: (d["score"] // 3 - 3).clip(0))
)


def verdicts(result):
    rows = checked(result).tidy()
    return {
        (row.reference, row.verdict)
        if row.verdict == "agree"
        else (row.quantity, row.native, row.r, row.note)
        for row in rows.itertuples()
    }


@pytest.mark.parametrize("correlation", ["independence", "exchangeable", "ar1", "unstructured"])
@pytest.mark.parametrize(
    ("outcome", "family"), [("score", "gaussian"), ("high", "binomial"), ("count", "poisson")]
)
def test_gee(outcome, family, correlation):
    fit = pb.fit(
        f"{outcome} ~ arm * visit + age",
        TRIAL,
        family=family,
        model=pb.GEE("id", "visit", correlation=correlation),
    )
    assert verdicts(fit) == {("geepack", "agree")}


@pytest.mark.parametrize("reml", [True, False])
def test_likelihood_models(reml):
    for random in ("~ 1", "~ visit"):
        assert verdicts(
            pb.fit("score ~ arm * visit", TRIAL, model=pb.Mixed("id", random=random, reml=reml))
        ) == {("lme4", "agree")}
    for covariance in ("unstructured", "compound_symmetry", "ar1"):
        model = pb.MMRM("id", "visit", covariance=covariance, reml=reml)
        assert verdicts(pb.fit("score ~ arm * factor(visit) + age", TRIAL, model=model)) == {
            ("mmrm", "agree")
        }


def test_logistic_mixed_model():
    assert verdicts(pb.fit("high ~ arm + visit", TRIAL, model=pb.Mixed("id"))) == {
        ("lme4", "agree")
    }


@pytest.mark.parametrize("options", [{}, {"trim": 0.9}, {"stabilise": False}])
def test_weighting(options):
    for fit in (
        pb.ipw("died ~ age + site", cohort(), **options),
        pb.ipw("sbp ~ bmi", cohort(), missing_model="~ age", family="gamma", **options),
        pb.ipw(
            "score ~ visit",
            TRIAL[TRIAL["visit"] > 0],
            model=pb.GEE("id", "visit"),
            missing_model="~ age + yp",
            **options,
        ),
        pb.ipw("score ~ arm * visit", TRIAL, model=pb.GEE("id", "visit"), **options),
    ):
        assert verdicts(fit) == {("sandwich", "agree")}


def test_a_comparison_and_its_screens():
    comparison = pb.compare("score ~ arm * visit", TRIAL, model=pb.MMRM("id", "visit"), m=3, seed=1)
    found = verdicts(comparison) | verdicts(comparison.mechanism) | verdicts(comparison.dropout)
    assert found == {
        (package, "agree") for package in ("mmrm", "geepack", "sandwich", "stats", "base")
    }


@pytest.mark.parametrize(
    "model",
    [
        pb.Mixed("id", "visit"),
        pb.Mixed("id", "visit", random="~ visit"),
        pb.MMRM("id", "visit", covariance="cs"),
    ],
    ids=repr,
)
def test_longitudinal_isni(r, model):
    if not r("list(found = requireNamespace('isni', quietly = TRUE))")["found"][0]:
        pytest.skip("The isni package is on CRAN only, and is not installed in this R.")
    assert verdicts(
        pb.isni("score ~ arm * visit", TRIAL, model=model, missing_model="~ yp + arm")
    ) == {("isni", "agree")}


WEIGHTED = TRIAL.assign(
    person=lambda d: d.groupby("id").ngroup() % 4, row=lambda d: 50.5 + 40 * (d.index % 7)
)


@pytest.mark.parametrize("correlation", ["independence", "exchangeable", "ar1", "unstructured"])
@pytest.mark.parametrize("weights", ["person", "row"])
def test_weighted_gee(weights, correlation):
    model = pb.GEE("id", "visit", correlation=correlation)
    for outcome, family in [("score", "gaussian"), ("high", "binomial"), ("count", "poisson")]:
        formula = f"{outcome} ~ arm * visit + age"
        fit = pb.fit(formula, WEIGHTED, family=family, model=model, weights=weights)
        assert verdicts(fit) == {("geepack", "agree")}


def test_what_is_asked_of_a_weighted_gee():
    data = WEIGHTED[["id", "visit", "arm", "age", "score", "person"]]
    options = {"model": pb.GEE("id", "visit"), "weights": "person / 3"}
    for source in (data, pb.impute(data, id="id", time="visit", m=3, seed=1)):
        fit = pb.fit("score ~ arm * factor(visit) + age", source, **options)
        for result in (fit, fit.differences("arm"), fit.effects("arm"), fit.test("arm")):
            assert agreeing(result)
