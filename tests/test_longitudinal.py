import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import CASES, DATA, ISNI_CASES, case, lacked, notice, real, table

HERS_FORMULA = "sbp ~ nvisit + bmi + baseline_dm"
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
MODELS = [
    pb.GEE("id", "visit", correlation="ar1"),
    pb.GEE("id", "visit", correlation="unstructured"),
    pb.Mixed("id", "visit", random="~ visit"),
    pb.MMRM("id", "visit"),
    pb.MMRM("id", "visit", covariance="ar1", reml=False),
]


def hers(dropout=None):
    data = pb.read(real("hers_long_base_visit1_only_saved.csv"))
    return data[data[dropout] == 0] if dropout else data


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


def test_hers_table_11_2():
    data = pb.fill(
        pb.read(real("hers_nodm_visit4_only.csv")),
        "regression",
        columns=["glucose"],
        predictors=["bmi", "csmker", "white", "sbp"],
    )
    fit = pb.fit("sbp ~ glucose + white + bmi", data)
    assert fit.n == 1750
    assert notice(fit, "single_value").columns == ("glucose",)
    assert table(fit).loc["glucose", ["estimate", "std_error"]].tolist() == approx(
        [0.0371107, 0.0127342], abs=1e-6
    )


def test_on_hers_imputation_repairs_gee_and_weighting_says_that_it_cannot():
    data, model = hers("miss_mar"), pb.GEE("pptid", "nvisit")
    comparison = pb.compare(HERS_FORMULA, data, model=model, seed=1)
    visit = comparison.tidy().query("term == 'nvisit'").set_index("method")
    assert visit.loc["GEE on the observed visits", "estimate"] == approx(-1.3208, abs=1e-4)
    assert visit.loc["Multiple imputation", "estimate"] == approx(0.28, abs=2 * 0.34)
    assert np.isnan(visit.loc["Inverse probability weighting", "estimate"])
    assert comparison.mechanism.suggests == "MAR"
    with pytest.raises(
        pb.PybridgeError, match=r"Positivity fails: none of the \d+ .* previous sbp above 1[56]\d"
    ):
        pb.ipw(HERS_FORMULA, data, model=model)
    forced = pb.ipw(HERS_FORMULA, data, model=model, ignore_positivity=True)
    assert "do not report" in notice(forced, "positivity").remedy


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


@pytest.mark.parametrize("model", MODELS, ids=repr)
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


def test_dropout_is_told_from_gaps():
    y = [[1, 2, 3], [2, None, 4], [3, 4, None], [4, None, None], [5, 5, 7]]
    wide = pd.DataFrame(y, columns=list("abc")).assign(arm=list("xxyyy"))
    found = pb.dropout(pb.to_long(wide, {"y": list("abc")}), "y", id="id", time="visit", arm="arm")
    assert (found.dropouts, found.with_gaps) == (2, 1)
    assert found.trajectories.empty
    assert found.retention[["observed", "gap", "dropped_out"]].to_numpy().tolist() == [
        [2, 0, 0],
        [1, 1, 0],
        [2, 0, 0],
        [3, 0, 0],
        [2, 0, 1],
        [1, 0, 2],
    ]


def test_the_three_mechanisms_are_told_apart():
    data, random = trial(3000, strength=0), np.random.default_rng(1)
    older = data.assign(
        score=data["score"].mask(
            (data["visit"] > 0) & (random.random(len(data)) < 0.3 * (data["age"] > 60))
        )
    )
    for sample, expected in [
        (data, "MCAR"),
        (older, "covariate-dependent MCAR"),
        (trial(3000), "MAR"),
    ]:
        found = pb.mechanism("score ~ arm + I(age > 60)", sample, id="id", time="visit")
        assert found.suggests == expected
        assert "never be ruled out" in repr(found)


@pytest.mark.parametrize("model", MODELS, ids=repr)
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


def test_imputations_that_ignore_the_subjects_are_refused():
    with pytest.raises(pb.PybridgeError, match="ignore the subjects"):
        flat = pb.impute(pb.declare(trial(50), independent=True), m=2, seed=1)
        pb.fit("score ~ visit", flat, model=pb.Mixed("id"))


def test_simple_methods_by_hand():
    data = pd.DataFrame(
        {
            "id": np.repeat([1, 2], 3),
            "t": [0, 1, 2] * 2,
            "y": [1, 2, None, 6, None, None],
            "f": ["a", "b", None, "a", "a", "b"],
        }
    )
    expected = {"locf": [2, 6, 6], "bocf": [1, 6, 6], "mean": [3, 3, 3], "median": [2, 2, 2]}
    for method, values in expected.items():
        assert pb.fill(data, method, id="id", time="t")["y"][[2, 4, 5]].tolist() == values
    assert (pb.fill(data, "mean")["f"][2], pb.fill(data, "category")["f"][2]) == ("a", "(missing)")


@pytest.mark.parametrize(
    "labels",
    [
        ["Week 0", "Week 2", "Week 4", "Week 12"],
        ["Day -14", "Day -7", "Baseline", "Day 3"],
        ["V-1", "V-2", "V-3", "V-10"],
    ],
)
def test_visit_labels_are_put_in_time_order(labels):
    data = trial(100)
    for dtype in ("str", "category"):
        named = data.assign(visit=data["visit"].map(dict(enumerate(labels))).astype(dtype))
        assert pb.dropout(named, "score", id="id", time="visit").visits == tuple(labels)


def test_awkward_visits_are_named():
    data = trial(100)
    with pytest.raises(pb.PybridgeError, match=r"visit 1\.5 has only 1 row"):
        pb.dropout(pd.concat([data, data[:1].assign(visit=1.5)]), "score", id="id", time="visit")
    with pytest.raises(pb.PybridgeError, match="constant at visit 0"):
        pb.fit(
            "score ~ visit",
            data.assign(score=data["score"] * data["visit"]),
            model=pb.MMRM("id", "visit"),
        )


def test_only_what_is_plainly_constant_is_carried_to_other_visits():
    data = trial(100)
    data = data.assign(
        lab=data["score"].where(data["visit"] == data["id"] % 4),
        age=data["age"].where(data["visit"] == 0),
    )
    done = pb.fill(data, "mean", columns=["score"], id="id", time="visit")
    assert done["age"].notna().all()
    assert done["lab"].count() == data["lab"].count()


def test_dropout_from_graded_outcomes_gets_a_remedy_that_works():
    data = pb.demo_trial()
    grade = pd.cut(data["score"], 3, labels=["low", "middle", "high"])
    with pytest.raises(pb.PybridgeError, match="Give it as a numeric score"):
        pb.dropout(data.assign(grade=grade), "grade", id="id", time="visit")
    scored = data.assign(grade=grade.cat.codes.where(grade.notna()))
    found = pb.dropout(scored, "grade", id="id", time="visit")
    assert found.dropouts == pb.dropout(data, "score", id="id", time="visit").dropouts
