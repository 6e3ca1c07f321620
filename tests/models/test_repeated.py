import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import (
    CASES,
    DATA,
    QUICK,
    REPEATED_MODELS,
    case,
    hers,
    notice,
    real,
    table,
)

WEEKS = pb.MMRM("id", "week")
HERS_FORMULA = "sbp ~ nvisit + bmi + baseline_dm"


def test_a_visit_at_which_nobody_has_the_outcome_is_left_out():
    data = pb.read(DATA / "models" / "change-is-blank-at-baseline.csv")
    formula, options = "chg ~ base + arm * factor(week)", {"model": WEEKS, "arm": "arm"}
    fit = pb.fit(formula, data, model=WEEKS)
    assert fit.differences("arm").estimates[0, -1] == approx(3.7075, abs=1e-4)
    assert "'chg' at week 0" in notice(fit, "visit_without_outcome").fact
    for run in (
        lambda rows: pb.sensitivity(formula, rows, delta=[0], m=2, **options, **QUICK).fit,
        lambda rows: pb.reference_based(formula, rows, reference="placebo", m=2, seed=1, **options),
    ):
        assert run(data).estimates == approx(run(data[data["week"] > 0]).estimates)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_visit_with_one_observation_is_refused(unit):
    data = pb.read(DATA / "models" / "mmrm-last-visit-has-one-observation.csv")
    with pytest.raises(pb.PybridgeError, match="visit 12, which has 1 observed value"):
        pb.fit("y ~ arm + factor(week)", data.assign(y=data["y"] * unit), model=WEEKS)


# Tables 11.4 to 11.7 of Vittinghoff et al.: coefficients, then standard errors, constant first.
HERS_TABLES = {
    ("gee", None): (
        [129.66, 0.2836451, 0.1385708, 5.511153],
        [1.723401, 0.3388382, 0.0598246, 0.7814551],
    ),
    ("mixed", None): (
        [129.6413, 0.2843892, 0.1392584, 5.507891],
        [1.677004, 0.338578, 0.0587622, 0.7583126],
    ),
    ("gee", "miss_mar"): (
        [130.5635, -1.320828, 0.1041894, 5.787856],
        [1.790897, 0.431427, 0.0622733, 0.813257],
    ),
    ("mixed", "miss_mar"): (
        [130.4142, 0.5912612, 0.1084238, 5.894762],
        [1.779439, 0.4179003, 0.0625694, 0.801877],
    ),
    ("gee", "miss_nmar"): (
        [131.0006, -9.889191, 0.0962627, 4.985786],
        [1.656733, 0.3840043, 0.0574965, 0.7507309],
    ),
    ("mixed", "miss_nmar"): (
        [130.7572, -8.35655, 0.1043524, 5.027966],
        [1.630634, 0.4240134, 0.0573602, 0.73204],
    ),
}


@pytest.mark.parametrize(("model", "dropout"), HERS_TABLES)
def test_hers_tables(model, dropout):
    fit = pb.fit(
        HERS_FORMULA,
        hers(dropout),
        model=pb.GEE("pptid", "nvisit") if model == "gee" else pb.Mixed("pptid"),
    )
    estimates, errors = HERS_TABLES[model, dropout]
    assert fit.estimates[0] == approx(estimates, abs=1e-4)
    assert fit.combined.std_error == approx(errors, abs=1e-5)
    if (model, dropout) == ("mixed", None):
        assert list(fit.components.values()) == approx([14.40895, 12.28843], abs=1e-5)
        assert fit.figures == approx({"subjects": 2761, "log_likelihood": -22872.471}, abs=1e-3)


def test_the_depression_trial():
    formula = "CHANGE ~ BASVAL * factor(VISIT) + THERAPY * factor(VISIT)"
    data = pb.read(real("antidepressant.csv"))
    fit = pb.fit(formula, data, model=pb.MMRM("PATIENT", "VISIT"))
    row = (
        fit.contrast({"THERAPY[PLACEBO]": 1, "factor(VISIT)[7]:THERAPY[PLACEBO]": 1}).tidy().iloc[0]
    )
    assert (round(row["estimate"], 2), round(row["std_error"], 2), round(row["df"])) == (
        2.80,
        1.11,
        150,
    )
    dropout = pb.dropout(data, "CHANGE", id="PATIENT", time="VISIT", arm="THERAPY")
    assert "80 visits" in notice(dropout, "absent_visits").fact


def test_unsorted_visits():
    data, expected = (
        case("long-unsorted-visits"),
        CASES["long-unsorted-visits.csv"]["sorted_deduplicated_values"],
    )
    for name, model, factor in [
        ("geeglm_exch", pb.GEE("id", "visit"), (60 / 59) ** 0.5),
        ("lmer", pb.Mixed("id"), 1),
    ]:
        row = table(pb.fit("score ~ visit + arm", data, model=model)).loc["arm"]
        assert [row["estimate"], row["std_error"]] == approx(
            [expected[name]["arm"], factor * expected[name]["arm_se"]], abs=1e-5
        )


@pytest.mark.parametrize("model", REPEATED_MODELS, ids=repr)
def test_row_order_absent_rows_units_and_wide_form_change_nothing(model):
    data = trial(150, gaps=0.1)
    expected = pb.fit("score ~ arm * visit + age", data, model=model).tidy()["statistic"][1:]
    shuffled = data.dropna().sample(frac=1, random_state=1)
    shuffled = shuffled.assign(
        score=shuffled["score"] * 1e-6 + 50,
        age=shuffled["age"] * 1e7,
        id=[f"P{i}" for i in shuffled["id"]],
    )
    wide = (
        data.pivot(index=["id", "arm", "age"], columns="visit", values="score")
        .add_prefix("s")
        .reset_index()
    )
    for other in (shuffled, pb.to_long(wide, {"score": ["s0", "s1", "s2", "s3"]})):
        assert pb.fit("score ~ arm * visit + age", other, model=model).tidy()["statistic"][
            1:
        ].tolist() == approx(expected.tolist(), rel=1e-5)


def test_visits_are_checked():
    data, model = trial(50), pb.MMRM("id", "visit", covariance="ar1")
    with pytest.raises(pb.PybridgeError, match="id 2 at visit 1 and id 3 at visit 0"):
        pb.fit("score ~ arm", pd.concat([data, data.iloc[[5, 8]]]), model=model)
    named = data.assign(
        visit=data["visit"].map({0: "Baseline", 1: "Week 2", 2: "Week 10", 3: "Week 12"})
    )
    assert pb.fit("score ~ arm", named, model=model).estimates == approx(
        pb.fit("score ~ arm", data, model=model).estimates
    )
    with pytest.raises(pb.PybridgeError, match="order of the visits"):
        pb.fit("score ~ arm", named.replace({"Week 12": "Month 3"}), model=model)
    with pytest.raises(pb.PybridgeError, match="'id' repeats"):
        pb.fit("score ~ arm", data)
