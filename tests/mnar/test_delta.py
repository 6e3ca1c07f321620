import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.coverage import coverage
from benchmarks.make_trial import trial
from benchmarks.not_at_random import NOT_AT_RANDOM
from tests.support import (
    QUICK,
    at,
    cohort,
    depression,
    expit,
    follow_ups,
    notice,
    real,
    table,
)

MMRM = pb.MMRM("id", "visit")
FORMULA = "score ~ arm * factor(visit)"
DEMO = pb.demo_trial()
TRIAL = trial().drop(columns="high")


@pytest.mark.parametrize("method", ["norm", "lrd"])
def test_a_responder_outcome_moves_smoothly_with_delta(method):
    """With norm, R gives log odds ratios of 0.69, 0.60 and 0.52. lrd imputes whole scores."""
    found = pb.sensitivity(
        "I(HAMDTL17 <= BASVAL / 2) ~ BASVAL + THERAPY * VISIT",
        depression(),
        model=pb.GEE("PATIENT", "VISIT"),
        arm="THERAPY",
        delta={"HAMDTL17": {"DRUG": [0, 0.01, 2, 4]}},
        method=method,
        m=40,
        **QUICK,
    )
    last = -table(found).loc["PLACEBO vs DRUG at VISIT 7", "estimate"].to_numpy()
    assert method == "lrd" or last == approx([0.69, 0.69, 0.60, 0.52], abs=0.06)
    assert last[2:] - last[0] == approx([-0.09, -0.17], abs=0.04)
    assert last[1] == approx(last[0], abs=0.01)


def test_a_baseline_that_nobody_lacks_is_neither_imputed_nor_shifted():
    data = follow_ups()
    found = pb.sensitivity("I(score - base) ~ arm * factor(visit)", data, model=MMRM, m=3, **QUICK)
    assert [curve.column for curve in found.curves] == list(found.imputations.cells) == ["score"]


def test_a_grid_keeps_the_df_of_its_fits():
    options = {"model": MMRM, "arm": "arm", "m": 4, **QUICK}
    fine, alone = (
        pb.sensitivity(FORMULA, DEMO, delta={"score": {"drug": grid}}, **options).tidy()
        for grid in (np.arange(11.0), [7])
    )
    imputed = pb.sensitivity(FORMULA, DEMO, delta=[0], **options).imputations
    shift = 7 * (imputed.table.frame["arm"] == "drug") * imputed.table["score"].missing
    fits = [pb.fit(FORMULA, d.assign(score=d["score"] + shift), model=MMRM) for d in imputed]
    expected = pb.pool(fit.differences("arm") for fit in fits).tidy()["df"].iloc[-1]
    assert [t.query("delta == 7")["df"].iloc[-1] for t in (fine, alone)] == approx([expected] * 2)


def test_a_column_with_a_longer_name_is_not_taken_for_the_shifted_one():
    data = cohort().rename(columns={"sbp": "pain", "age": "pain0"})
    imputed = pb.impute(data, derived={"high": "pain0 + bmi"}, m=2, iterations=1, seed=1)
    assert pb.sensitivity("pain ~ high", imputed).curves[0].column == "pain"
    with pytest.raises(pb.PybridgeError, match="derived from it"):
        pb.sensitivity("pain ~ high + bmi", imputed, delta=["bmi"])


def test_a_small_delta_leaves_censored_values_below_their_limit():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    conc = pd.Series(np.exp(x + random.normal(size=300)))
    data, formula = pd.DataFrame({"x": x, "conc": conc.mask(conc < 0.7)}), "log(conc) ~ x"
    imputed = pb.impute(data, formula=formula, bounds={"conc": (None, 0.7)}, m=5, **QUICK)
    curve = table(pb.sensitivity(formula, imputed, delta={"conc": [-1e-3, 0, 1e-3]}))
    assert np.ptp(curve.loc["x", "estimate"]) < 0.01
    assert imputed.cells["conc"].min() > 0


@pytest.mark.parametrize(
    ("formula", "column"),
    [
        ("sbp ~ age + site", "sbp"),
        ("died ~ age + bmi", "died"),
        ("died ~ age + bmi", "bmi"),
        ("sbp ~ age + grade", "grade"),
        ("sbp ~ age * smoker", "smoker"),
    ],
)
def test_delta_zero_is_the_analysis_under_mar(formula, column):
    result = pb.sensitivity(formula, cohort(), delta={column: [-1, 0, 1]}, m=4, seed=2)
    expected = pb.fit(formula, pb.impute(cohort(), formula=formula, m=4, seed=2)).tidy()
    assert list(result.tidy()) == ["delta", *expected]
    assert at(result, delta=0).equals(expected)
    assert not np.allclose(at(result, delta=1)["estimate"], expected["estimate"])
    shift = result.curves[0].shift
    assert np.array_equal(shift(np.zeros(1)), result.imputations.cells[column])


@pytest.mark.parametrize("formula", ["sbp ~ age + site", "log(sbp) ~ age", "died ~ sbp + age"])
def test_a_shift_equals_adding_it_by_hand(formula):
    data = cohort()
    imputed, lost = pb.impute(data, m=4, seed=1), data["sbp"].isna()
    result = pb.sensitivity(formula, imputed, delta="sbp")
    for delta in (2, 14):
        fits = (pb.fit(formula, one.assign(sbp=one["sbp"] + delta * lost)) for one in imputed)
        expected = pb.pool(fits).tidy().drop(columns="term")
        assert at(result, delta=delta)[list(expected)].to_numpy() == approx(
            expected.to_numpy(), rel=1e-6
        )


def test_by_arm_and_visit_equals_adding_it_by_hand():
    imputed, formula = pb.impute(TRIAL, id="id", time="visit", m=3, seed=1), "score ~ arm * visit"
    lost = TRIAL["score"].isna()
    options = {"model": MMRM, "arm": "arm", "delta": {"score": {"drug": [2], "placebo": [-1]}}}
    by_arm = np.where(TRIAL["arm"] == "drug", 2, -1)
    for timing, multiple in [
        ({"visits": {2: 0.5, 3: 1}}, lost * TRIAL["visit"].map({0: 0, 1: 0, 2: 0.5, 3: 1})),
        ({"cumulative": True}, lost.groupby(TRIAL["id"]).cumsum()),
    ]:
        shifted = (one.assign(score=one["score"] + by_arm * multiple) for one in imputed)
        expected = np.mean(
            [pb.fit(formula, one, model=MMRM).estimates[0] for one in shifted], axis=0
        )
        found = pb.sensitivity(formula, imputed, **options, **timing).tidy()
        assert list(found)[:2] == ["delta_drug", "delta_placebo"]
        assert found["estimate"][:4].to_numpy() == approx(expected, abs=1e-5)
        assert found["estimate"].iloc[-1] == approx(expected @ [0, 1, 0, 3], abs=1e-5)


def test_log_odds_move_by_delta_and_the_curve_never_turns_back():
    random = np.random.default_rng(0)
    x = random.normal(size=4000)
    y = np.where(random.random(4000) < 0.5, np.nan, random.random(4000) < expit(x))
    data = pd.DataFrame({"x": x, "y": pd.Series(y).map({0: "no", 1: "yes"})})
    for event, sign in (("yes", 1), ("no", -1)):
        result = pb.sensitivity("y ~ 1", data, delta=[-1, 0, 1], event=event, m=10, seed=1)
        cells = result.curves[0].shift(np.ones(1))
        assert cells.mean() == approx(expit(x[np.isnan(y)] + sign).mean(), abs=0.02)
        assert (np.diff(result.curves[0].table["estimate"]) > 0).all()
        assert f"odds of y = {event}" in result.sentences()[0]


def test_a_repeated_binary_outcome_is_shifted_given_the_other_visits():
    data = trial(1500).drop(columns="score")
    model, lost = pb.GEE("id", "visit"), data["high"].isna().to_numpy()
    result = pb.sensitivity("high ~ arm * visit", data, model=model, delta=[1], m=10, seed=1)
    before, after = (result.curves[0].shift(np.array([d])).mean(axis=0) for d in (0.0, 1.0))
    baseline = data.groupby("id")["high"].transform("first").to_numpy()[lost]
    assert (after >= before).all()
    assert 0.08 < (after - before).mean() < 0.2
    assert (after - before)[baseline == 0].mean() > (after - before)[baseline == 1].mean()


def test_the_usual_grids_are_readable():
    result = pb.sensitivity("died ~ sbp", cohort(), delta=["sbp", "died"], m=2, seed=1).tidy()
    grids = result.groupby("column")["delta"].unique()
    assert list(grids["sbp"]) == list(range(-20, 21, 2))
    assert np.exp(grids["died"][10:]) == approx([1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20])


def test_counts_are_not_shifted_below_zero():
    result = pb.sensitivity("visits ~ age", cohort(), family="poisson", delta=[-5], m=3, seed=1)
    assert result.curves[0].shift(np.array([-5.0])).min() == 0
    assert notice(result, "shift_limited").columns == ("visits",)
    assert "past 0" in notice(result, "shift_limited").fact


def test_hers_passes_through_the_full_data_effect_at_the_true_delta():
    data = pb.read(real("hers_long_base_visit1_only_saved.csv"))
    data = data.sort_values(["pptid", "nvisit"], ignore_index=True)
    data = data[data.groupby("pptid")["sbp"].transform("count") == 2].reset_index(drop=True)
    formula, model, lost = (
        "sbp ~ nvisit + baseline_dm",
        pb.GEE("pptid", "nvisit"),
        data["miss_nmar"] == 1,
    )
    holed = data.assign(sbp=data["sbp"].mask(lost))
    result = pb.sensitivity(formula, holed, model=model, terms="nvisit", m=10, seed=1)
    truth = data.loc[lost, "sbp"].mean() - result.imputations.cells["sbp"].mean()
    grid, rows = result.curves[0].along(0, "nvisit")
    full = pb.fit(formula, data, model=model).coefficients["nvisit"]
    assert truth > 10
    assert result.fit.coefficients["nvisit"] < -8
    assert np.interp(full, rows["estimate"], grid) == approx(truth, abs=0.1)


@pytest.mark.parametrize("scenario", NOT_AT_RANDOM)
def test_the_true_departure_recovers_the_truth(scenario):
    """A quick run of benchmarks/coverage.py: 0.88 is 2.3 standard errors below 0.95."""
    found = coverage(scenario, replicates=50, m=5, workers=1)
    assert (found["coverage"] >= 0.88).all()
    assert (found["bias / SE"].abs() < 0.4).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": {"bmi": [1]}}, "not in the formula"),
        ({"delta": {"age": [1]}}, "no imputed values"),
        ({"delta": {"site": [1]}}, "no order"),
        ({"delta": {"spb": [1]}}, "Did you mean"),
        ({"delta": {"sbp": ["a"]}}, "numbers"),
        ({"delta": {"sbp": [np.nan]}}, "numbers"),
        ({"delta": {"sbp": range(9999)}}, "the limit"),
        ({"delta": {"sbp": {"a": [1]}}}, "name the column of arms"),
        ({"arm": "site"}, "must be complete"),
        ({"visits": [1]}, "repeated-measures"),
        ({"reference": "a"}, "column of arms"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.sensitivity("sbp ~ age + site", cohort(100), m=2, **options)


def test_imported_imputations_in_any_order_give_the_same_curves():
    imputed = pb.impute(TRIAL, id="id", time="visit", m=3, seed=1)
    imported = pb.from_long(imputed.long().sort_values([".imp", "visit", "id"]))
    options = {"model": MMRM, "delta": [3], "visits": [2, 3], "cumulative": True}
    first, second = (
        pb.sensitivity("score ~ arm * visit", one, **options) for one in (imputed, imported)
    )
    assert second.tidy()["estimate"].to_numpy() == approx(
        first.tidy()["estimate"].to_numpy(), abs=1e-5
    )
    random = np.random.default_rng(0)
    z = random.normal(size=3000)
    y = np.where(random.random(3000) < 0.4, np.nan, random.random(3000) < expit(3 * z))
    imputed = pb.impute(pd.DataFrame({"y": y, "z": z}), m=5, seed=1)
    first, second = (
        pb.sensitivity("y ~ 1", one, delta=[2]) for one in (imputed, pb.from_long(imputed.long()))
    )
    assert second.tidy()["estimate"][0] == approx(first.tidy()["estimate"][0], abs=0.03)


def test_a_negative_binomial_model_takes_whole_deltas():
    data = cohort().assign(visits=lambda d: d["visits"] * (np.arange(400) % 4))
    result = pb.sensitivity("visits ~ age", data, family="negative_binomial", delta=[0, 2], m=2)
    assert result.curves[0].points.ravel().tolist() == [0, 1, 2]


def test_a_shift_of_nothing_is_refused():
    with pytest.raises(pb.PybridgeError, match="no missing value in those"):
        pb.sensitivity("score ~ visit", TRIAL, model=MMRM, visits=[0], m=2)
