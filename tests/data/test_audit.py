import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import DATA, types

RANDOM = np.random.default_rng(0)
INPUT = DATA / "input"


def kinds(data):
    return pb.patterns(data).tidy().set_index("variable")["type"].to_dict()


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (RANDOM.normal(130, 15, 300), [999]),
        (RANDOM.normal(130, 15, 300), [997, 998, 999, 999, -99]),
        (RANDOM.normal(130, 15, 300), [-9] * 3),
        (RANDOM.normal(27, 4, 300), [99] * 5),
        (RANDOM.normal(37, 1, 300), [np.float32(999.9)] * 2),
        (RANDOM.integers(1, 6, 300), [9] * 10),
        (RANDOM.integers(0, 2, 300), [8, 9, 9]),
        (np.ones(300), [-99] * 60),
        (np.arange(300) % 48 + 18, [99] * 15),
        (np.linspace(-58, 36, 300), [-99] * 20),
        (np.exp(np.linspace(0, 7.5, 300)), [999] * 20),
        (RANDOM.lognormal(5, 0.4, 300), [9999] * 4),
    ],
)
def test_codes_for_missing_values_stop_the_run(values, codes):
    data = pd.DataFrame({"x": np.append(values, codes)})
    with pytest.raises(pb.PybridgeError, match="looks like a code"):
        pb.patterns(data)
    found = pb.patterns(pb.declare(data.assign(y=data.index % 7), missing={"x": codes}))
    assert found.tidy()["observed"][0] == 300


@pytest.mark.parametrize("seed", range(30))
def test_real_values_raise_no_alarm(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": random.normal(75, 10, 300).round().clip(40, 99),
            "saturation": random.normal(96, 3, 300).round().clip(70, 99),
            "count": random.poisson(2.5, 300),
            "stay": random.geometric(0.35, 300),
            "change": random.normal(0, 3, 300).round(),
            "scale": random.choice([0, 33, 66, 99], 300),
            "long stay": np.append(random.poisson(4, 299), 66),
            "sedated_min": random.uniform(1000, 9000, 300),
            "sign": random.integers(-1, 2, 300),
            "lab": random.lognormal(5, 0.8, 300).round(),
        }
    )
    assert set(kinds(data).values()) == {"continuous"}


def test_a_detection_limit_stops_the_run_even_as_the_commonest_value():
    with pytest.raises(pb.PybridgeError, match=r"'<0\.01' in data row 1"):
        pb.patterns(pd.DataFrame({"troponin": ["<0.01"] * 80 + ["0.02", "0.5"] * 10}))


def coded(seed):
    """Values, and codes that stand apart from them."""
    random = np.random.default_rng(seed)
    flag, n = random.integers(0, 2, 300), 300
    yield flag + 1, [7, 9]
    yield flag, [-1]
    yield flag, [5]
    yield random.normal(27, 4, n).round(1), [0]
    yield random.normal(72, 12, n).round(), [0]
    yield random.normal(27, 4, n), [-5]
    yield random.normal(27, 4, n), [555, 666]
    yield random.integers(0, 4, n), [666]
    yield random.integers(0, 11, n), [-1]
    yield random.integers(1, 6, n), [-2, -1]
    yield random.integers(1, 5, n), [44]
    yield random.integers(1, 6, n), [7, 9]
    yield random.integers(0, 16, n), [55, 66, 77, 99]
    yield random.integers(18, 90, 5 * n), [99]
    yield random.normal(130, 15, n).round(), [0, 1000]


def honest(seed):
    random, n = np.random.default_rng(seed), 300
    some = random.random(n) < 0.6
    yield some * random.lognormal(2.5, 1, n).round(1)  # pack-years
    yield some * random.choice(
        [5, 10, 15, 20, 30, 40, 60], n, p=[0.2, 0.2, 0.2, 0.2, 0.1, 0.07, 0.03]
    )
    yield random.choice([0, 54, 81], n)  # doses
    yield random.choice([1, 10, 100, 1000], n)
    yield random.choice([0, 1, 3, 6, 12, 24], n)
    yield 2.0 ** random.binomial(8, 0.3, n)  # titres
    yield np.minimum(random.exponential(900, n).round(), 1826)  # follow-up
    yield random.normal(4, 2.5, n).round()  # a change
    yield random.negative_binomial(1, 0.2, n)
    yield random.choice(range(0, 101, 10), n)


@pytest.mark.parametrize("seed", range(10))
def test_values_that_stand_apart_again_and_again_are_suspected(seed):
    for values, codes in coded(seed):
        data = pd.DataFrame({"v": np.append(values, np.repeat(codes, 12))})
        assert pb.codebook(data).entries["v"].suspect == list(map(str, codes))
    for values in honest(seed):
        assert pb.patterns(pd.DataFrame({"v": values})).n == 300


@pytest.mark.parametrize(
    ("name", "formula", "words"),
    [
        ("yes-no-with-7-and-9.csv", "y ~ smoker", "'smoker' has 7 and 9 in 12 cells"),
        ("zero-means-not-measured.csv", "Outcome ~ BMI", "'BMI' has 0 in 20 cells"),
    ],
)
def test_the_stop_names_the_values(name, formula, words):
    with pytest.raises(pb.PybridgeError, match=words):
        pb.fit(formula, pb.read(INPUT / name))


def test_one_patients_value_is_not_again_and_again():
    weight = np.append(np.linspace(60, 90, 39).round(), 250)
    visits = pd.DataFrame({"id": np.repeat(range(40), 6), "weight": np.repeat(weight, 6)})
    assert types(visits)["weight"] == "continuous"
    assert pb.patterns(visits).n == 240
