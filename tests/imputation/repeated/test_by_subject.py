import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import (
    DATA,
    QUICK,
    REPEATED_MODELS,
    lacked,
)

DEMO = pb.demo_trial()
MMRM = pb.MMRM("id", "visit")


def test_the_origin_of_a_score_does_not_choose_its_method():
    data = DEMO.assign(score=(DEMO["score"] - DEMO["score"].min()).round())
    first, second = (
        pb.impute(data.assign(score=data["score"] + k), id="id", time="visit", m=2, **QUICK)
        for k in (0, 2)
    )
    assert first.cells["score"] + 2 == approx(second.cells["score"], abs=1e-3)


def test_a_positive_repeated_outcome_stays_positive():
    data = pb.read(DATA / "long-positive-outcome-imputed-negative.csv")
    assert pb.impute(data, id="id", time="week", m=5, **QUICK).cells["crp"].min() > 0


@pytest.mark.parametrize("origin", [0, 2])
def test_the_origin_of_a_score_does_not_matter(origin):
    """The full data give 3.69."""
    data = pb.demo_trial(subjects=1500, strength=0.9)
    data["score"] = (data["score"] - data["score"].min()).round() + origin
    imputed = pb.impute(data, id="id", time="visit", m=20, **QUICK)
    fit = pb.fit("score ~ factor(visit)", imputed, model=pb.GEE("id", "visit"))
    assert fit.tidy()["estimate"].iloc[-1] == approx(3.69, abs=0.12)


def test_the_arm_always_predicts_among_many_visits():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(100).repeat(25), "week": np.tile(np.arange(25), 100)})
    y = random.normal(size=(100, 1)) + random.normal(size=(100, 25))
    data = data.assign(arm=data["id"] % 2, y=np.where(random.random(2500) < 0.1, np.nan, y.ravel()))
    imputed = pb.impute(data, id="id", time="week", m=1, iterations=1, **QUICK)
    assert all("arm" in step.predictors for step in imputed.plan.steps)


def test_long_data_are_imputed_with_numeric_arms_as_a_factor():
    data = trial(600).drop(columns=["high", "arm"]).assign(dose=lambda d: d["id"] % 3)
    data["score"] += 3 * (data["dose"] == 1) * (data["visit"] == 3)
    formula = "score ~ factor(dose) * factor(visit)"
    imputed = pb.impute(data, id="id", time="visit", formula=formula, m=10, seed=1)
    pooled, direct = (pb.fit(formula, source, model=MMRM) for source in (imputed, data))
    assert pooled.coefficients.to_numpy() == approx(direct.estimates[0], abs=0.15)
    assert not lacked(pooled)


@pytest.mark.parametrize("model", REPEATED_MODELS, ids=repr)
def test_imputation_respects_the_subjects_and_pools(model, tmp_path):
    data = trial(1500, gaps=0.05).drop(columns="high").dropna()
    imputed = pb.impute(data, m=5, id="id", time="visit", seed=1)
    assert all(
        np.array_equal(cells, pb.impute(data[::-1], m=5, id="id", time="visit", seed=1).cells[name])
        for name, cells in imputed.cells.items()
    )
    imputed.save(tmp_path / "long.pbi")
    fit = pb.fit("score ~ arm * visit", pb.load(tmp_path / "long.pbi"), model=model)
    assert fit.n == 6000
    assert fit.estimates.mean(axis=0)[2:] == approx([1, 0.5], abs=0.12)
    assert not lacked(fit)
    assert imputed.complete(0).groupby("id")[["arm", "age"]].nunique().eq(1).all(axis=None)
