"""Local residual draws, compatible imputation and bounds, against known truths and invariances."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.designs import DESIGNS, lost
from benchmarks.imputation import by_default, interval, operating
from tests.support import DATA, cohort, expit, notice, noticed

QUICK = {"seed": 1, "workers": 1}


def one_column(make, n=400, seed=0):
    """y, made from a latent normal, goes missing mostly where that is high."""
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    y = pd.Series(make(0.8 * x + 0.6 * random.normal(size=n)), dtype=float)
    return pd.DataFrame({"x": x, "y": y.mask(lost(random, x, 0.35, 1))})


@pytest.mark.parametrize("name", DESIGNS)
def test_intervals_cover_the_truth(name):
    """A quick run of benchmarks/imputation.py. The limits allow for its Monte Carlo error."""
    coverage, bias, _ = operating(name, [by_default(name, i, True, m=5) for i in range(60)])
    assert coverage >= 84
    assert abs(bias) < 0.25 + 3 / np.sqrt(60)


@pytest.mark.parametrize(
    ("name", "within"),
    [
        ("cox_strong_predictor", 0.05),
        ("skewed_predictor", 0.03),
        ("predictor_of_counts", 0.025),
        ("useful_auxiliary", 0.07),
        ("curved_covariates", 0.035),
        ("skewed_errors", 0.05),
        ("weight_on_baseline_weight", 0.002),
    ],
)
def test_a_large_sample_gives_the_full_datas_coefficient(name, within):
    case = DESIGNS[name](np.random.default_rng(1), 20_000)
    imputed = pb.impute(case.observed, formula=case.formula, family=case.family, m=10, **QUICK)
    ours, full = (pb.fit(case.formula, d, family=case.family) for d in (imputed, case.complete))
    assert interval(ours, case.term)[0] == approx(interval(full, case.term)[0], abs=within)


@pytest.mark.parametrize(
    ("make", "possible"),
    [
        (lambda z: np.exp(1.5 * z), lambda v: v > 0),
        (lambda z: np.round(np.exp(z), 1) + 0.1, lambda v: (v > 0) & np.isclose(v, v.round(1))),
        (lambda z: np.floor(np.exp(z)), lambda v: (v >= 0) & (v == v.round())),
        (lambda z: 5 * np.round(20 + 4 * z), lambda v: v % 5 == 0),
        (lambda z: np.round(28 + 2 * z).clip(max=30), lambda v: (v <= 30) & (v == v.round())),
        (lambda z: 100 * expit(3 + z), lambda v: v <= 100),
        (lambda z: np.exp(z) * (z > 0), lambda v: v >= 0),
        (
            lambda z: np.array([0, 2.5, 10, 40])[np.digitize(z, [-1, 0, 1])],
            lambda v: np.isin(v, [0, 2.5, 10, 40]),
        ),
    ],
)
@pytest.mark.parametrize("formula", [None, "y ~ x", "x ~ I(y / 10)"])
def test_nothing_impossible_is_imputed(make, possible, formula):
    data = pb.declare(one_column(make), types={"y": "continuous"}, real={"y": [40]})
    assert possible(pb.impute(data, formula=formula, m=10, **QUICK).cells["y"]).all()


def test_imputations_reach_beyond_the_donors():
    x = np.linspace(0, 10, 300)
    y = pd.Series(2 * x + np.random.default_rng(0).normal(size=300)).mask(x > 7.5)
    drawn = pb.impute(pd.DataFrame({"x": x, "y": y}), m=50, **QUICK).cells["y"]
    assert drawn.mean(axis=0) == approx(2 * x[x > 7.5], abs=0.7)


def test_a_spike_keeps_its_share():
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    y = pd.Series((random.random(6000) < expit(x)) * np.exp(random.normal(size=6000)))
    gone = lost(random, x, 0.35, 1)
    drawn = pb.impute(pd.DataFrame({"x": x, "y": y.mask(gone)}), m=5, **QUICK).cells["y"]
    assert np.mean(drawn == 0) == approx(np.mean(y[gone] == 0), abs=0.03)


@pytest.mark.parametrize("formula", [None, "x ~ y"])
@pytest.mark.parametrize("make", [np.exp, lambda z: z, lambda z: np.round(50 + 5 * z)])
def test_the_unit_does_not_matter(make, formula):
    data = one_column(make)
    one, other = (
        pb.impute(data.assign(y=data["y"] * unit), formula=formula, m=3, iterations=2, **QUICK)
        for unit in (1, 1000 / 2.2)
    )
    assert np.isclose(other.cells["y"] * 2.2 / 1000, one.cells["y"], atol=1e-3).mean() > 0.9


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


def test_the_event_reaches_the_imputation():
    case = DESIGNS["cox_strong_predictor"](np.random.default_rng(0), 2000)
    worded = case.observed.assign(d=np.where(case.observed["d"], "died", "survived"))
    options = {"keep": ["x", "z"], "m": 10, "bootstrap": 0} | QUICK
    one, other = (
        interval(pb.analyze(data, "Surv(t, d)", **event, **options).stage_two.fit, "x")[0]
        for data, event in ((case.observed, {}), (worded, {"event": "died"}))
    )
    assert one == approx(other, abs=0.02)
    assert one == approx(1, abs=0.1)


def test_the_family_reaches_the_imputation():
    data = DESIGNS["predictor_of_counts"](np.random.default_rng(0)).observed
    options = {"family": "poisson", "m": 2} | QUICK
    study = pb.analyze(data, "y", bootstrap=0, **options)
    shifted = pb.sensitivity("y ~ x + z", data, **options)
    assert study.imputations.plan.model == shifted.imputations.plan.model == "count"
    linear = pb.impute(data, formula="y ~ x + z", m=2, **QUICK)
    fit = pb.fit("y ~ x + z", linear, family="poisson")
    assert 'family="poisson"' in notice(fit, "imputation_of_other_family").remedy


def test_a_method_that_cannot_respect_a_term_says_so():
    case = DESIGNS["interaction"](np.random.default_rng(0))
    for method, expected in (("pmm", [True]), (None, [])):
        imputed = pb.impute(case.observed, formula=case.formula, method=method, m=2, **QUICK)
        found = noticed(pb.fit(case.formula, imputed), "imputation_lacked_term")
        assert ["x:z" in one.fact for one in found] == expected


@pytest.mark.parametrize("formula", ["d ~ x + z", "Surv(t, d) ~ x + z"])
def test_a_group_with_no_events_is_imputed_directly(formula):
    data = DESIGNS["cox_strong_predictor"](np.random.default_rng(0)).observed
    data["arm"] = 1 * (data["d"].eq(0) & (data.index % 2 == 0))
    assert np.isfinite(pb.impute(data, formula=formula, by="arm", m=2, **QUICK).cells["x"]).all()


def test_survival_with_no_censoring_is_compatible_too():
    data = DESIGNS["cox_strong_predictor"](np.random.default_rng(0)).observed.assign(d=1)
    assert pb.impute(data, formula="Surv(t, d) ~ x + z", m=2, **QUICK).plan.model == "Cox"


def test_the_arm_always_predicts_among_many_visits():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(100).repeat(25), "week": np.tile(np.arange(25), 100)})
    y = random.normal(size=(100, 1)) + random.normal(size=(100, 25))
    data = data.assign(arm=data["id"] % 2, y=np.where(random.random(2500) < 0.1, np.nan, y.ravel()))
    imputed = pb.impute(data, id="id", time="week", m=1, iterations=1, **QUICK)
    assert all("arm" in step.predictors for step in imputed.plan.steps)


def test_values_that_do_not_apply_say_nothing_of_censoring():
    random = np.random.default_rng(0)
    smoker = random.random(400) < 0.3
    packs = pd.Series(smoker * random.integers(1, 40, 400)).mask(random.random(400) < 0.2)
    options = {"applies": {"packs": "smoker == 1"}, "bounds": {"packs": (1, 60)}, "m": 2} | QUICK
    imputed = pb.impute(pd.DataFrame({"smoker": 1 * smoker, "packs": packs}), **options)
    assert imputed.plan.steps[0].method == "lrd"
    assert not noticed(imputed, "censored", "outside_bounds")


def test_of_many_auxiliaries_the_useful_ones_stay():
    case = DESIGNS["fifty_auxiliaries"](np.random.default_rng(0), 400)
    random = np.random.default_rng(1)
    data = case.observed.assign(
        proxy=case.complete["x"] + random.normal(size=400),
        reason=case.observed["x"].isna() + random.normal(size=400),
    )
    (step,) = pb.impute(data, formula=case.formula, m=1, **QUICK).plan.steps
    assert {"y", "z", "proxy", "reason"} <= set(step.predictors)
    assert len(step.predictors) < 10


def test_values_below_a_detection_limit():
    data = pb.read(DATA / "below-detection-limit.csv")
    drawn = pb.impute(data, bounds={"conc": (0, "lod")}, m=5, **QUICK).cells["conc"]
    assert ((drawn >= 0) & (drawn <= data["lod"][data["conc"].isna()].to_numpy())).all()


@pytest.mark.parametrize("formula", [None, "y ~ log(conc)"])
@pytest.mark.parametrize("everywhere", [True, False])
def test_censored_values_give_the_full_datas_slope(formula, everywhere):
    random = np.random.default_rng(0)
    conc, lod = np.exp(random.normal(size=3000)), random.choice([0.4, 0.8, 1.0], 3000)
    full = pd.DataFrame({"y": np.log(conc) + random.normal(size=3000), "conc": conc})
    limits = np.where(everywhere | (conc < lod), lod, np.nan)
    data = full.assign(conc=full["conc"].mask(conc < lod), lod=limits)
    imputed = pb.impute(data, formula=formula, bounds={"conc": (0, "lod")}, m=5, **QUICK)
    ours, truth = (interval(pb.fit("y ~ log(conc)", d), "log")[0] for d in (imputed, full))
    assert ours == approx(truth, abs=0.04)
    assert notice(imputed, "censored").columns == ("conc",)


def test_a_censored_value_alone_is_no_empty_row():
    full = pd.Series(np.exp(np.random.default_rng(0).normal(size=2000)))
    imputed = pb.impute(pd.DataFrame({"conc": full.mask(full < 0.6)}), bounds={"conc": (0, 0.6)})
    fit = pb.fit("log(conc) ~ 1", imputed)
    assert fit.n == 2000
    assert interval(fit, "(")[0] == approx(np.log(full).mean(), abs=0.03)


def test_a_column_as_a_plausible_bound():
    random = np.random.default_rng(0)
    age = random.integers(30, 80, 500).astype(float)
    onset = pd.Series(age - random.poisson(2, 500)).mask(random.random(500) < 0.3)
    imputed = pb.impute(pd.DataFrame({"age": age, "onset": onset}), bounds={"onset": (0, "age")})
    years = age[onset.isna()] - imputed.cells["onset"]
    assert imputed.plan.steps[0].method == "lrd"
    assert years.min() >= 0
    assert years.mean() == approx(2, abs=0.4)


@pytest.mark.parametrize("has_row", [True, False])
def test_a_missed_visit_is_not_below_the_limit(has_row):
    random = np.random.default_rng(0)
    conc = np.exp(random.normal(size=(200, 1)) + 0.4 * random.normal(size=(200, 3))).ravel()
    data = pd.DataFrame({"id": np.arange(200).repeat(3), "week": [0, 4, 8] * 200, "lod": 0.5})
    data["conc"] = np.where(conc < 0.5, np.nan, conc)
    missed = (data["week"] == 8) & (data["id"] < 60)
    options = {"id": "id", "time": "week", "bounds": {"conc": (0, "lod")}, "m": 2} | QUICK
    data.loc[missed, ["conc", "lod"]] = np.nan
    imputed = pb.impute(data if has_row else data[~missed], **options)
    done = imputed.complete(0)["conc"]
    assert done.max() < 2 * conc.max()
    assert notice(imputed, "censored").columns == ("conc",)
    assert done[(conc < 0.5) & ~missed].max() <= 0.5 < done[missed].median()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": {"bmi": (0, "lod")}}, "lod"),
        ({"bounds": {"bmi": (0, "site")}}, "cannot be a bound"),
        ({"bounds": {"bmi": (0, "bmi + 1")}}, "other columns"),
        ({"bounds": {"bmi": ("age", 30)}}, "above the upper"),
        ({"bounds": {"bmi": (0, "age")}, "method": "pmm"}, "bounds that are columns"),
        ({"family": "poisson"}, "needs the formula"),
        ({"formula": "visits ~ bmi", "family": "poison"}, "Did you mean 'poisson'"),
        ({"method": {"bmi": "negbin"}}, "imputes counts"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(pb.PybridgeError, match=cause):
        pb.impute(cohort(), m=2, **options)


SHAPES = {
    "normal": lambda z: z,
    "skewed": lambda z: np.exp(2 * z),
    "outlier": lambda z: np.append(z[1:], 1e4),
    "zeros": lambda z: np.maximum(z - 1, 0),
    "count": lambda z: np.floor(np.exp(z)),
    "binary": lambda z: 1.0 * (z > 0.8),
    "offset": lambda z: 1e9 + np.round(10 * z),
    "level": lambda z: np.array(list("abc"), object)[np.digitize(z, [-0.5, 1])],
}
ANALYSES = [
    (None, None),
    ("y ~ a + b", None),
    ("y ~ a * b", None),
    ("log(t) ~ a + c", None),
    ("d ~ a + b", None),
    ("I(y > 0) ~ a * c", None),
    ("k ~ a + b + offset(log(t))", "poisson"),
    ("Surv(t, d) ~ a * b + c", None),
]


@pytest.mark.parametrize("seed", range(48))
def test_any_shapes_are_filled_with_finite_values(seed):
    random = np.random.default_rng(seed)
    n, (formula, family) = random.choice([40, 120, 1500]), ANALYSES[seed % len(ANALYSES)]
    z = random.normal(size=(7, n)) + random.choice([0, 1, 3]) * random.normal(size=n)
    z /= z.std()
    shapes = zip("abc", random.choice(list(SHAPES), 3), z, strict=False)
    data = pd.DataFrame({name: SHAPES[shape](values) for name, shape, values in shapes})
    data = data.assign(y=z[3], t=np.exp(z[4]), d=1.0 * (z[5] > 0), k=np.floor(np.exp(z[6])))
    data = data.mask(random.random(data.shape) < random.choice([0, 0.1, 0.3], 7, p=[0.2, 0.5, 0.3]))
    data = pb.declare(data, real={name: [1e4] for name in "abc" if (data[name] == 1e4).any()})
    imputed = pb.impute(data, formula=formula, family=family, m=2, **QUICK)
    for name, drawn in imputed.cells.items():
        seen = imputed.table[name].support
        assert np.abs(drawn - np.median(seen)).max() <= 4 * np.ptp(seen), name
