"""What holds for every result: invariances, plain data, pickling, untouched input."""

import dataclasses
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import cohort, table

TRIAL, VISITS = "score ~ arm * visit", {"model": pb.Mixed("id", "visit"), "arm": "arm"}
CALLS = {
    "patterns": pb.patterns,
    "mcar_test": pb.mcar_test,
    "em": pb.em,
    "isni": lambda data: pb.isni("died ~ age + site", data),
    "impute": lambda data: pb.impute(data, m=3, seed=1),
    "fit": lambda data: pb.fit("died ~ poly(age, 2) + site", data),
    "pooled": lambda data: pb.fit("sbp ~ age + site", pb.impute(data, m=3, seed=1)),
    "test": lambda data: pb.fit("sbp ~ site", data).test("site"),
    "effects": lambda data: pb.fit("died ~ site", data).effects("site", scale="ratio"),
    "ordinal": lambda data: pb.fit("grade ~ bmi", data, family="ordinal"),
    "ipw": lambda data: pb.ipw("died ~ age + site", data),
    "compare": lambda data: pb.compare("sbp ~ site", data, m=2, seed=1),
    "mixed": lambda data: pb.fit(
        "sbp ~ bmi", data.assign(id=data.index // 4), model=pb.Mixed("id")
    ),
    "analyze": lambda data: pb.analyze(data, "died", m=3, seed=1, bootstrap=3, workers=1),
    "sensitivity": lambda data: pb.sensitivity("died ~ age + grade", data, m=2, seed=1),
    "selection_model": lambda data: pb.selection_model("sbp ~ age", data),
    "checks": lambda data: pb.fit("died ~ age + site", data).checks(),
    "validate": lambda data: pb.validate(pb.fit("sbp ~ bmi", data), data, m=2, seed=1),
    "simulate": lambda data: pb.simulate(
        "age ~ 1", data, mechanism="mnar", replicates=2, m=2, workers=1
    ),
}
TRIAL_CALLS = {
    "reference_based": lambda data: pb.reference_based(
        TRIAL, data, **VISITS, reference="drug", m=2
    ),
    "pattern_mixture": lambda data: pb.pattern_mixture(TRIAL, data, **VISITS),
    "joint_model": lambda data: pb.joint_model(TRIAL, data, **VISITS),
}


def data_for(name):
    return trial() if name in TRIAL_CALLS else cohort(200)


@pytest.mark.parametrize("name", CALLS | TRIAL_CALLS)
def test_every_result(name, tmp_path):
    data = data_for(name)
    result = (CALLS | TRIAL_CALLS)[name](data)
    assert data.equals(data_for(name))
    assert data.attrs == data_for(name).attrs
    before = result.to_dict()
    data.loc[:, data.select_dtypes("number").columns] = 0
    assert json.loads(json.dumps(before, allow_nan=False)) == result.to_dict()
    assert pickle.loads(pickle.dumps(result)).to_dict() == before
    assert before["format_version"] == 1
    assert len(result.tidy())
    assert len(result.glance()) == 1
    assert "nan" not in repr(result).split()
    assert "<table" in result._repr_html_()
    page = pb.report(result, tmp_path / "report.html").read_text()
    assert all(part in page for part in ("<table", "Contents", "Methods", "Results", "Data hash"))
    assert "How the columns were read" in page
    assert not re.search(r"\b(nan|(?<!=)None(?! of))\b", re.sub(r"<[^>]*>", " ", page))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.notices = ()


def disguised(data, seed):
    """The same information in other units, origins and orders."""
    random = np.random.default_rng(seed)
    data = data.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    for name in ("age", "bmi", "sbp"):
        data[name] = (data[name] + 10.0 ** random.integers(3, 9)) * 10.0 ** random.integers(-9, 9)
    levels = random.permutation(["east", "north", "west"])
    return data.assign(site=pd.Categorical(data["site"], levels), smoker=data["smoker"] * 3 + 1)


@pytest.mark.parametrize("seed", range(6))
def test_no_deterministic_result_depends_on_units_origin_or_order(seed):
    def figures(data):
        found = [pb.mcar_test(data).statistic]
        for outcome, family in [("sbp", "gaussian"), ("died", "binomial"), ("visits", "poisson")]:
            formula = f"{outcome} ~ age + bmi + smoker + site"
            fit, index = pb.fit(formula, data, family=family), pb.isni(formula, data, family=family)
            found += [
                *table(fit)["statistic"][1:4],
                fit.test("site").statistic,
                *index.standardized[1:4],
            ]
        stage = pb.analyze(data, "died", m=2, iterations=1, seed=1, bootstrap=0).stage_one
        return [*found, *np.log(stage.candidates["p_value"])], stage.selected

    (expected, selected), (found, again) = (
        figures(cohort(seed=seed)),
        figures(disguised(cohort(seed=seed), seed)),
    )
    assert found == approx(expected, rel=1e-5, abs=1e-6)
    assert again == selected


@pytest.mark.parametrize("seed", range(3))
def test_nor_do_imputations_in_distribution(seed):
    def slopes(data):
        """In SDs of the outcome, and of a numeric predictor; with their Monte Carlo errors."""
        imputed = pb.impute(data, m=150, iterations=5, seed=seed)
        terms = "scale(bmi) + scale(smoker) + grade + relevel(site, 'east')"
        found = table(pb.fit(f"scale(sbp) ~ {terms}", imputed)).sort_index()
        return found["estimate"], found["mc_error"]

    (first, error), (second, other) = (
        slopes(cohort(250, seed)),
        slopes(disguised(cohort(250, seed), seed)),
    )
    assert (abs(first - second) < 3.5 * np.hypot(error, other)).all()
