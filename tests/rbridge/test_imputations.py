"""R agrees with our imputations and differs from faulty ones. mice's default stands beside."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.designs import DESIGNS
from pybridge.imputation.model.compatible import Outcome
from pybridge.imputation.model.pilot import Pilot, Shape
from pybridge.rbridge.checks import default_mice
from tests.support import agreeing, cohort, nodes_and_deaths, survival

SMALL = cohort(200)[["sbp", "age", "bmi", "smoker"]]


def imputed_for(design, *, formula=True):
    study = DESIGNS[design](np.random.default_rng(1))
    options = {"formula": study.formula, "family": study.family} if formula else {}
    if study.kind == "long":
        options |= {"id": "id", "time": "visit"}
    return pb.impute(study.observed, m=10, seed=1, workers=1, **options)


@pytest.mark.parametrize(
    ("design", "method"),
    [
        ("mean_of_skewed", "lrd"),
        ("score_with_ceiling", "lrd"),
        ("count_outcome", "negbin"),
        ("skewed_repeated", "lrd"),
    ],
)
def test_direct_draws_agree(design, method):
    imputed = imputed_for(design)
    assert {step.method for step in imputed.plan.steps} == {method}
    assert agreeing(imputed) == {"base"}


@pytest.mark.parametrize(
    ("design", "model"),
    [
        ("several_incomplete", "linear"),
        ("curved_covariates", "linear"),
        ("interaction", "logistic"),
        ("useful_auxiliary", "logistic"),
        ("predictor_of_counts", "count"),
        ("several_incomplete_cox", "Cox"),
    ],
)
def test_compatible_draws_agree(design, model):
    imputed = imputed_for(design)
    assert imputed.plan.model == model
    assert agreeing(imputed) == {"base"}


def test_heavily_tied_times_agree_in_the_coefficients():
    data = survival(400, 1)[["time", "status", "age", "bmi"]]
    data = data.assign(time=np.ceil(data["time"] / 12), bmi=data["bmi"].mask(data.index % 3 == 0))
    study = pb.analyze(data, "Surv(time, status)", m=20, seed=1, bootstrap=0, workers=1)
    check = pb.check_r(study)
    assert check.agrees
    assert "its own imputations: estimate of bmi" in set(check.tidy()["quantity"])
    assert len(check.mice_default.rows) == 2


def test_events_over_person_time_agree():
    data, formula = nodes_and_deaths(600)[1], "died ~ nodes + therapy + offset(log(years))"
    assert agreeing(pb.impute(data, formula=formula, family="poisson", m=10, seed=1)) == {"base"}


def test_fractional_shifts_of_a_whole_score_agree():
    data = DESIGNS["bounded_repeated"](np.random.default_rng(1), 80).observed
    shifted = pb.sensitivity(
        "I(y <= 6) ~ arm + visit",
        data.sample(frac=1, random_state=0),
        model=pb.GEE("id", "visit"),
        delta={"y": np.linspace(0, 1.5, 6)},
        m=3,
        seed=1,
    )
    assert shifted.curves[0].shift.dithered
    assert pb.check_r(shifted).agrees


def test_groups_and_mices_methods_among_ours():
    data = SMALL.assign(arm=["a", "b"] * 100)
    options = {"formula": "sbp ~ arm * age + bmi + smoker", "by": "arm", "method": {"sbp": "pmm"}}
    assert agreeing(pb.impute(data, m=10, iterations=5, seed=1, **options)) == {"base"}


def test_mice_itself_checks_its_own_methods():
    assert agreeing(pb.impute(SMALL, method="pmm", m=10, seed=1)) == {"mice"}


def test_ignoring_the_likelihood_differs(monkeypatch):
    right = Outcome._likelihood
    monkeypatch.setattr(Outcome, "_likelihood", lambda *given: 0 * right(*given))
    assert pb.check_r(imputed_for("skewed_predictor")).counts["differ"]


def test_ignoring_the_scale_and_the_curves_differs(monkeypatch):
    random = np.random.default_rng(1)
    data = SMALL[[]].assign(z=random.normal(size=200))
    data["y"] = (data["z"] ** 2 + random.normal(0, 0.3, 200)).mask(data["z"] > 1)
    assert pb.check_r(pb.impute(data, m=10, seed=1, workers=1)).agrees
    monkeypatch.setattr(Pilot, "shape", lambda *_: Shape())
    assert pb.check_r(pb.impute(data, m=10, seed=1, workers=1)).counts["differ"]


@pytest.mark.parametrize(
    "options", [{"bounds": {"bmi": (10, None)}}, {"applies": {"bmi": "age > 0"}}]
)
def test_bounds_and_conditions_are_not_covered(options):
    check = pb.check_r(pb.impute(SMALL, formula="sbp ~ bmi", m=2, seed=1, **options))
    assert not check.ok
    assert "does not cover bounds" in repr(check)


def test_mices_default_stands_beside_a_pooled_fit(r, tmp_path):
    fit = pb.fit("sbp ~ bmi + smoker", pb.impute(SMALL, m=5, seed=1))
    check = pb.check_r(fit)
    SMALL.to_csv(tmp_path / "small.csv", index=False)
    expected = r(
        """set.seed(1); imputed <- mice::mice(read.csv(path), printFlag = FALSE)
        as.list(summary(mice::pool(with(imputed, lm(sbp ~ bmi + smoker))))[2:3])""",
        path=str(tmp_path / "small.csv"),
    )
    table = check.mice_default.tidy()
    assert table["estimate"].tolist() == approx(fit.tidy()["estimate"].tolist())
    assert table["mice_estimate"].tolist() == approx(expected["estimate"])
    assert table["mice_std_error"].tolist() == approx(expected["std.error"])
    assert json.loads(json.dumps(check.to_dict()))["mice_default"]["table"][1]["term"] == "bmi"
    page = pb.report(fit, tmp_path / "report.html", check=check).read_text(encoding="utf-8")
    assert "need not agree" in page
    assert "mice's default (SE)" in repr(check)

    check.export(tmp_path / "check")
    r("setwd(path); capture.output(source('check.R')); list(ok = 1)", path=str(tmp_path / "check"))
    again = pb.read(tmp_path / "check" / "mice_default.csv")
    assert again["mice_estimate"].tolist() == approx(expected["estimate"])


def test_mices_default_has_no_part_in_the_verdict(monkeypatch):
    imputed = pb.impute(SMALL, m=5, seed=1)
    far = replace(imputed, cells=imputed.cells | {"sbp": imputed.cells["sbp"] + 100})
    check = pb.check_r(pb.fit("sbp ~ bmi", far))
    monkeypatch.setattr(default_mice, "_imputing", lambda *_: default_mice.r('stop("broken")'))
    failed = pb.check_r(pb.fit("sbp ~ bmi", far))
    assert check.agrees
    assert (failed.agrees, failed.counts) == (True, check.counts)
    assert failed.not_checked == check.not_checked
    assert "mice's default is not shown" in repr(failed)
    assert pb.check_r(pb.fit("sbp ~ bmi", SMALL)).mice_default is None
