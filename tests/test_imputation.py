import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.coverage import SCENARIOS, coverage
from pybridge.imputation.sampling import batch as engine
from pybridge.numerics.matching import nearest
from tests.support import cohort, expit, lacked, notice, noticed


def same(first, second):
    return all(np.array_equal(first.cells[name], cells) for name, cells in second.cells.items())


@pytest.mark.parametrize("method", [None, "norm", "mvn", "cart", "pmm", "polyreg"])
def test_every_method_fills_the_holes_and_nothing_else(method):
    data = cohort()
    done = pb.impute(data, m=2, iterations=3, method=method, seed=1).complete(1)
    assert done.notna().all(axis=None)
    assert done.where(data.notna()).equals(data)
    assert all(set(done[name]) == set(data[name].dropna()) for name in ("smoker", "site", "grade"))


def test_the_seed_alone_decides():
    data = cohort()
    first = pb.impute(data, m=30, workers=1)
    assert same(
        first, pb.impute(data, m=30, iterations=first.iterations, seed=first.seed, workers=2)
    )
    assert not same(first, pb.impute(data, m=30, seed=first.seed + 1))


@pytest.mark.parametrize("n", [5, 6, 50, 9000])
def test_matching_finds_the_five_nearest(n):
    random = np.random.default_rng(n)
    predicted, wanted = (random.standard_t(3, (3, k)).astype(np.float32) for k in (2 * n, 300))
    rows = np.arange(0, 2 * n, 2)
    order, _, first = nearest(predicted, rows, wanted, 5)
    distance = np.abs(predicted[:, None, rows] - wanted[..., None])
    found = np.take_along_axis(distance, order[first[..., None] + np.arange(5)], axis=2)
    assert np.sort(found) == approx(np.sort(distance)[..., :5], abs=1e-4)


def test_matching_picks_evenly_among_them():
    x = np.r_[np.arange(40.0), [20.1] * 500]
    data = pd.DataFrame({"x": x, "y": np.where(np.arange(540) < 40, x + 0.05 * np.cos(x), np.nan)})
    drawn = pb.impute(data, m=8, method="pmm", seed=1).cells["y"]
    values, counts = np.unique(drawn.round(), return_counts=True)
    assert list(values) == [18, 19, 20, 21, 22]
    assert counts / 4000 == approx([0.2] * 5, abs=0.025)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_intervals_cover_the_truth(scenario):
    """A quick run of benchmarks/coverage.py: 0.90 is 2.8 standard errors below 0.95."""
    found = coverage(scenario, replicates=150, m=5, workers=1)
    assert (found["coverage"] >= 0.90).all()
    assert (found["bias / SE"].abs() < 0.4).all()


@pytest.mark.parametrize("name", ["smoker", "site", "grade"])
def test_categorical_methods_draw_their_parameters(name):
    data = cohort(600, holes=False)[[name]].assign(noise=np.random.default_rng(0).normal(size=600))
    data.loc[100:, name] = np.nan
    shares = (pb.impute(data, m=400, iterations=2, seed=1).cells[name] == 0).mean(axis=1)
    assert shares.var() == approx(
        shares.mean() * (1 - shares.mean()) * (1 / 100 + 1 / 500), rel=0.25
    )


@pytest.mark.parametrize(
    "labels", [["no", "yes"], ["a", "b", "c"], pd.CategoricalIndex(list("abc"), ordered=True)]
)
def test_categorical_methods_survive_separation(labels):
    x = np.linspace(0, 1, 300, endpoint=False)
    truth = pd.Series(pd.Index(labels)[(x * len(labels)).astype(int)])
    data = pd.DataFrame({"x": x, "y": truth.mask(np.arange(300) % 4 == 1)})
    assert np.mean([(d["y"] == truth).mean() for d in pb.impute(data, m=10, seed=1)]) > 0.96


@pytest.mark.parametrize("method", ["pmm", "norm", "cart"])
def test_bounds(method):
    cells = pb.impute(
        cohort(),
        m=4,
        iterations=2,
        method=method,
        bounds={"sbp": (135, None), "bmi": (26, 28)},
        seed=1,
    ).cells
    assert cells["sbp"].min() >= 135
    assert 26 <= cells["bmi"].min() < cells["bmi"].max() <= 28


@pytest.mark.parametrize("otherwise", [0.0, np.nan])
def test_a_value_applies_only_under_its_condition(otherwise):
    random, data = np.random.default_rng(1), cohort(holes=False)
    data["packs"] = np.where(data["smoker"], random.gamma(6, 0.3, 400), otherwise)
    data = data.mask(
        pd.DataFrame(random.random((400, 2)) < 0.25, columns=["smoker", "packs"]).reindex(
            columns=data.columns, fill_value=False
        )
    )
    imputed = pb.impute(data, m=4, applies={"packs": "smoker == 1"}, seed=1)
    for done in imputed:
        assert ((done["packs"] > 0) == (done["smoker"] == 1)).all()
        assert np.array_equal(
            done.loc[done["smoker"] == 0, "packs"].unique(), [otherwise], equal_nan=True
        )
    each = pb.pool(pb.fit("sbp ~ packs", done) for done in imputed)
    assert pb.fit("sbp ~ packs", imputed).estimates == approx(each.estimates)


def test_a_derived_column_stays_consistent():
    random, data = np.random.default_rng(1), cohort(holes=False)
    data["height"] = random.normal(170, 9, 400)
    data["weight"] = data["bmi"] * (data["height"] / 100) ** 2
    for name in ("height", "weight", "bmi"):
        data.loc[random.random(400) < 0.25, name] = np.nan
    for source in (data, data.drop(columns="bmi")):
        done = pb.impute(
            source, m=2, derived={"bmi": "weight / (height / 100)^2"}, seed=1
        ).complete(0)
        assert np.allclose(done["bmi"], done["weight"] / (done["height"] / 100) ** 2)
        assert done[source.columns].where(source.notna()).equals(source)


@pytest.fixture(scope="module")
def crossing():
    """The slope of x is +1 in one arm and -1 in the other."""
    random = np.random.default_rng(2)
    arm, x, noise = np.arange(3000) % 2, *random.normal(size=(2, 3000))
    data = pd.DataFrame(
        {"arm": arm, "x": x, "y": x * (1 - 2 * arm) + noise, "square": x**2 + noise}
    )
    data["event"] = (random.random(3000) < expit(x * (1 - 2 * arm))).astype(int)
    return data.assign(x=data["x"].mask(random.random(3000) < 0.4))


@pytest.mark.parametrize(
    ("formula", "term", "truth"),
    [
        ("y ~ x * arm", "x:arm", -2),
        ("event ~ x * arm", "x:arm", -2),
        ("square ~ x + I(x^2)", "I(x^2)", 1),
        ("square ~ ns(x, 3)", "ns(x, 3)3", None),
    ],
)
def test_nonlinear_terms_are_not_attenuated(crossing, formula, term, truth):
    data = crossing[["arm", "x", formula.split()[0]]]
    truth = truth or pb.fit(formula, data).coefficients[term]
    plain, compatible = (
        pb.fit(formula, pb.impute(data, m=5, formula=given, method="norm", seed=1)).coefficients[
            term
        ]
        for given in (None, formula)
    )
    assert compatible == approx(truth, rel=0.12)
    assert abs(plain) < 0.75 * abs(truth)


def test_imputing_within_groups(crossing):
    fit = pb.fit("y ~ x * arm", pb.impute(crossing[["arm", "x", "y"]], m=5, by="arm", seed=1))
    assert fit.coefficients["x:arm"] == approx(-2, abs=0.12)
    assert not lacked(fit)


def test_a_method_of_ones_own():
    def hot_deck(visit):
        rows = visit.x_missing.shape[-1]
        return np.array([random.choice(visit.y, rows) for random in visit.random.generators])

    data = cohort()
    imputed = pb.impute(data, m=3, method={"bmi": hot_deck}, seed=1)
    assert "bmi: hot_deck" in repr(imputed.plan)
    assert np.isin(imputed.cells["bmi"], data["bmi"]).all()
    with pytest.raises(pb.PybridgeError, match="must return an array of shape"):
        pb.impute(data, m=3, method={"site": lambda visit: hot_deck(visit) + 0.5})


def test_the_plan_gives_a_reason_for_everything_left_out():
    data = cohort(2000).assign(noise=np.random.default_rng(1).normal(size=2000), id=range(2000))
    plan = pb.impute(
        data, m=2, iterations=1, predictors={"sbp": "auto", "bmi": ["age"]}, seed=1
    ).plan
    steps = {step.column: step for step in plan.steps}
    assert steps["sbp"].left_out["noise"] == "correlation below 0.1"
    assert "age" in steps["sbp"].predictors
    assert steps["bmi"].predictors == ("age",)
    assert steps["bmi"].left_out["sbp"] == "not in your list"
    assert "id: not used (an identifier)" in repr(plan)


def test_chains_run_on_until_they_mix_and_say_so(monkeypatch):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 1000))
    data = pd.DataFrame({"a": a, "b": b, "c": c, "nearly": a + b + c + random.normal(0, 0.2, 1000)})
    data.loc[:599, ["a", "nearly"]] = np.nan
    looping = {"predictors": {"a": ["b", "c", "nearly"]}, "seed": 1}
    imputed = pb.impute(data, **looping)
    assert imputed.iterations > 10
    assert noticed(imputed, "more_sweeps")
    monkeypatch.setattr(engine, "MAX_SWEEPS", 10)
    capped = pb.impute(data, **looping)
    assert "a" in notice(capped, "not_mixed").columns
    assert capped.tidy()["r_hat"].min() > 1.2
    assert noticed(pb.fit("a ~ b", capped), "not_mixed")
    assert pb.impute(cohort(), seed=1).iterations == 10


def test_the_fraction_of_missing_information_of_a_mean():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y"])
    data.loc[:799, "y"] = np.nan
    row = pb.impute(data, m=300, iterations=1, method="norm", seed=1).tidy().iloc[0]
    assert row["fmi"] == approx(0.4, abs=0.06)
    assert row["m_needed"] == approx(1 + 200 * row["fmi"] ** 2, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 0}, "whole number"),
        ({"method": "pnm"}, "Did you mean 'pmm'"),
        ({"method": {"site": "norm"}}, "is nominal"),
        ({"by": "site"}, "cannot define groups"),
        ({"bounds": {"bmi": (100, 200)}}, "within the bounds"),
        ({"derived": {"bmi": "bmi"}}, "circle"),
        ({"applies": {"bmi": "age"}}, "true or false"),
        ({"formula": "sbp ~ bmi", "exclude": ["sbp"]}, "both excluded and needed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.impute(cohort(100), **options)


@pytest.mark.parametrize("way", ["auxiliary", "derived"])
def test_an_interaction_survives_an_auxiliary_of_the_outcome_or_a_derived_column(way):
    random = np.random.default_rng(1)
    x, z, noise, error = random.normal(size=(4, 4000))
    y = x + z + x * z + noise
    data = pd.DataFrame({"y": y, "x": x, "z": z, "later": y + 0.5 * error})
    data[["x", "y"]] = data[["x", "y"]].mask(random.random((4000, 2)) < [0.4, 0.2])
    formula, derived = (
        ("y ~ x * z", None) if way == "auxiliary" else ("y ~ x + z + xz", {"xz": "x * z"})
    )
    fit = pb.fit(formula, pb.impute(data, m=5, formula=formula, derived=derived, seed=1))
    assert fit.estimates.mean(axis=0)[1:] == approx(1, abs=0.07)
    assert not lacked(fit)
    assert lacked(pb.fit(formula, pb.impute(data, m=2, iterations=1, derived=derived, seed=1)))


def test_a_count_outcome_stays_a_count_under_a_formula():
    imputed = pb.impute(cohort(), m=2, formula="visits ~ bmi * age", seed=1)
    assert set(imputed.cells["visits"].ravel()) <= set(range(30))


def test_parts_agree_with_an_observed_score_or_category():
    random = np.random.default_rng(1)
    items = pd.DataFrame(random.integers(0, 4, (300, 4)), columns=list("abcd"), dtype=float)
    data = items.assign(total=items.sum(axis=1), bmi=random.normal(28, 4, 300))
    data["obese"] = (data["bmi"] >= 30) * 1.0
    data.loc[:59, ["a", "b", "bmi"]] = np.nan
    done = pb.impute(data, m=2, derived={"obese": "bmi >= 30"}, seed=1).complete(0)
    assert done[["a", "b"]].isin(range(4)).all(axis=None)
    assert done[list("abcd")].sum(axis=1).equals(done["total"])
    assert ((done["bmi"] >= 30) == done["obese"]).all()
    with pytest.raises(pb.PybridgeError, match="its units"):
        pb.impute(data, derived={"total": "(a + b + c + d) / 4"})


def test_an_outlier_does_not_blunt_matching():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=999), 1e6)
    y = np.where(np.arange(1000) < 300, np.nan, x + 0.3 * random.normal(size=1000))
    cells = pb.impute(pd.DataFrame({"x": x, "y": y}), m=3, seed=1).cells["y"]
    assert np.corrcoef(x[:300], cells)[0, 1:].min() > 0.9


def test_a_rate_is_imputed_with_its_exposure():
    random = np.random.default_rng(0)
    arm, years = random.integers(0, 2, 20_000), random.uniform(0.2, 8, 20_000)
    lost = random.random(20_000) < 0.05 + 0.7 * ((years > 4) == arm)
    events = np.where(lost, np.nan, random.poisson(years * np.exp(0.5 * arm - 0.5)))
    data, formula = (
        pd.DataFrame({"k": events, "arm": arm, "years": years}),
        "k ~ arm + offset(log(years))",
    )
    fit = pb.fit(formula, pb.impute(data, formula=formula, m=5, seed=1), family="poisson")
    assert fit.coefficients["arm"] == approx(0.5, abs=0.025)
