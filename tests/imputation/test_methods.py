import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm

import pybridge as pb
from benchmarks.designs import lost
from tests.support import (
    QUICK,
    cohort,
    expit,
)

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


def one_column(make, n=400, seed=0):
    """y, made from a latent normal, goes missing mostly where that is high."""
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    y = pd.Series(make(0.8 * x + 0.6 * random.normal(size=n)), dtype=float)
    return pd.DataFrame({"x": x, "y": y.mask(lost(random, x, 0.35, 1))})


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


@pytest.mark.parametrize("method", [None, "norm", "mvn", "cart", "pmm", "polyreg"])
def test_every_method_fills_the_holes_and_nothing_else(method):
    data = cohort()
    done = pb.impute(data, m=2, iterations=3, method=method, seed=1).complete(1)
    assert done.notna().all(axis=None)
    assert done.where(data.notna()).equals(data)
    assert all(set(done[name]) == set(data[name].dropna()) for name in ("smoker", "site", "grade"))


def test_matching_picks_evenly_among_them():
    x = np.r_[np.arange(40.0), [20.1] * 500]
    data = pd.DataFrame({"x": x, "y": np.where(np.arange(540) < 40, x + 0.05 * np.cos(x), np.nan)})
    drawn = pb.impute(data, m=8, method="pmm", seed=1).cells["y"]
    values, counts = np.unique(drawn.round(), return_counts=True)
    assert list(values) == [18, 19, 20, 21, 22]
    assert counts / 4000 == approx([0.2] * 5, abs=0.025)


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


def test_an_outlier_does_not_blunt_matching():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=999), 1e6)
    y = np.where(np.arange(1000) < 300, np.nan, x + 0.3 * random.normal(size=1000))
    cells = pb.impute(pd.DataFrame({"x": x, "y": y}), m=3, seed=1).cells["y"]
    assert np.corrcoef(x[:300], cells)[0, 1:].min() > 0.9


def test_an_outlying_predictor_gives_no_outlying_imputation():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=299), 500)
    y = pd.Series(x + random.normal(size=300)).mask((x > 100) | (random.random(300) < expit(x - 2)))
    data = pb.declare(pd.DataFrame({"x": x, "y": y}), real={"x": [500]})
    assert pb.impute(data, m=5, **QUICK).cells["y"].max() < 2.5 * y.max()


@pytest.mark.parametrize("formula", [None, "y ~ x + z"])
@pytest.mark.parametrize(
    "shares",
    [[0.28, 0.5, 0.21, 0.01], [0.25, 0.1, 0.12, 0.12, 0.1, 0.1, 0.07, 0.06, 0.04, 0.02, 0.02]],
    ids=["performance status", "pain, piled at none"],
)
def test_a_scale_missing_at_random_keeps_the_share_of_each_step(shares, formula):
    random, n = np.random.default_rng(0), 3000
    latent, z = random.normal(size=(2, n))
    x = np.digitize(latent, norm.ppf(np.cumsum(shares)[:-1])).astype(float)
    data = pd.DataFrame({"x": x, "z": z, "auxiliary": latent + 0.6 * random.normal(size=n)})
    data["y"] = 0.4 * x / x.std() + z + random.normal(size=n)
    holes = random.random(n) < 0.33
    data.loc[holes, "x"] = np.nan
    data = pb.declare(data, real={"x": [6, 7, 8, 9]})
    drawn = pb.impute(data, formula=formula, m=5, seed=1).cells["x"]
    for step in range(len(shares)):
        assert np.mean(drawn == step) == approx(np.mean(x[holes] == step), abs=0.04)
