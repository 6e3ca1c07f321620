from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import cohort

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


def test_durations_and_decimals_are_numbers():
    data = cohort(holes=False)
    other = data.assign(age=pd.to_timedelta(data["age"], unit="D"), bmi=data["bmi"].map(Decimal))
    assert pb.fit("sbp ~ age + bmi", other).estimates == pytest.approx(
        pb.fit("sbp ~ age + bmi", data).estimates
    )
