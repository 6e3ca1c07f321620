from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import cohort, notice

RANDOM = np.random.default_rng(0)


def kinds(data):
    return pb.patterns(data).tidy().set_index("variable")["type"].to_dict()


def test_types():
    n = 400
    data = cohort(n).assign(
        number=RANDOM.permutation(np.arange(n) * 3),
        PatientID=np.arange(n) // 2,
        STEROID=RANDOM.integers(0, 60, n),
        cost=RANDOM.choice(10**6, n, replace=False),
        seen=pd.date_range("2020-01-01", periods=n),
        born=["03/04/1950", "12/11/1960"] * (n // 2),
        rare=[1.0, 2.0, 3.0] + [np.nan] * (n - 3),
    )
    found = kinds(data)
    assert [found[name] for name in ("age", "smoker", "site", "grade")] == [
        "continuous",
        "binary",
        "nominal",
        "ordinal",
    ]
    assert [found[name] for name in data.columns[8:]] == [
        "identifier",
        "identifier",
        "continuous",
        "continuous",
        "date",
        "date",
        "sparse",
    ]


def test_types_can_be_declared():
    data = pb.declare(
        cohort(),
        types={"visits": "ordinal", "site": ["west", "north", "east"], "age": "identifier"},
    )
    found = kinds(data)
    assert (found["visits"], found["site"], found["age"]) == ("ordinal", "ordinal", "identifier")
    assert pb.fit("sbp ~ site", data).terms[1:] == ("site[north]", "site[east]")
    with pytest.raises(pb.PybridgeError, match="Did you mean 'ordinal'"):
        pb.declare(data, types={"age": "ordnal"})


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


@pytest.mark.parametrize("columns", [8, 60])
def test_a_total_is_named_and_kept_consistent_even_without_complete_rows(columns):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(500, columns))).add_prefix("v")
    data.insert(0, "total", data["v0"] + data["v1"] + 2 * data["v2"])
    data = data.mask(random.random(data.shape) < 0.12)
    imputed = pb.impute(data, m=2, iterations=2, seed=1)
    assert notice(imputed, "exact_relation").columns == ("total", "v0", "v1", "v2")
    done = imputed.complete(0)
    assert np.allclose(done["total"], done["v0"] + done["v1"] + 2 * done["v2"])
    assert done.where(data.notna()).equals(data)


def test_a_factor_coded_twice_counts_once():
    data = cohort()
    twice = data.assign(code=data["site"].map({"east": "z", "north": "y", "west": "x"}))
    once, again = pb.mcar_test(data), pb.mcar_test(twice)
    assert again.df == once.df
    assert again.statistic == pytest.approx(once.statistic)
    done = pb.impute(twice, m=2, seed=1).complete(0)
    assert len(done[["site", "code"]].drop_duplicates()) == 3


def test_a_very_strong_predictor_is_kept():
    data = cohort(holes=False)
    truth = data["bmi"].copy()
    data["again"] = truth + RANDOM.normal(0, 0.01, len(data))
    data.loc[:99, "bmi"] = np.nan
    assert (
        pb.impute(data, m=2, method="norm", seed=1).complete(0)["bmi"] - truth
    ).abs().max() < 0.05


def test_near_copies_that_are_missing_together_still_mix():
    data = cohort(2000, holes=False)[["sbp", "bmi"]]
    data["rounded"] = (data["bmi"] * 2.2).round(1)
    slope = pb.fit("sbp ~ bmi", data).coefficients["bmi"]
    data.loc[:999, ["bmi", "rounded"]] = np.nan
    assert pb.fit("sbp ~ bmi", pb.impute(data, seed=1)).coefficients["bmi"] == pytest.approx(
        slope, rel=0.12
    )


def test_a_misspelt_name_gets_the_nearest_match():
    for call in (
        lambda d: pb.fit("sbp ~ BMI", d),
        lambda d: pb.mcar_test(d, ["bmj"]),
        lambda d: pb.analyze(d, "sbp", keep=["bim"], bootstrap=0),
        lambda d: pb.impute(d, bounds={"bm": (0, 1)}),
    ):
        with pytest.raises(pb.PybridgeError, match="Did you mean 'bmi'"):
            call(cohort(60))


def test_limits():
    many = pd.DataFrame(
        {"hospital": [f"h{i % 600}" for i in range(6000)], "x": RANDOM.random(6000)}
    )
    with pytest.raises(pb.PybridgeError, match=r"600 levels; the limit is 500.*MB"):
        pb.impute(many)
    with pytest.raises(pb.PybridgeError, match=r"rows x columns x m.*GB"):
        pb.impute(cohort(), m=10**8)
    with pytest.raises(pb.PybridgeError, match=r"the limit is 2,000"):
        pb.impute(pd.DataFrame(RANDOM.random((20, 2001))))


def test_durations_and_decimals_are_numbers():
    data = cohort(holes=False)
    other = data.assign(age=pd.to_timedelta(data["age"], unit="D"), bmi=data["bmi"].map(Decimal))
    assert pb.fit("sbp ~ age + bmi", other).estimates == pytest.approx(
        pb.fit("sbp ~ age + bmi", data).estimates
    )


def test_a_detection_limit_stops_the_run_even_as_the_commonest_value():
    with pytest.raises(pb.PybridgeError, match=r"'<0\.01' in data row 1"):
        pb.patterns(pd.DataFrame({"troponin": ["<0.01"] * 80 + ["0.02", "0.5"] * 10}))
