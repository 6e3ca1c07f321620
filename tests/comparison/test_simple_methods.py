import numpy as np
import pandas as pd
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import notice, real, table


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


def test_only_what_is_plainly_constant_is_carried_to_other_visits():
    data = trial(100)
    data = data.assign(
        lab=data["score"].where(data["visit"] == data["id"] % 4),
        age=data["age"].where(data["visit"] == 0),
    )
    done = pb.fill(data, "mean", columns=["score"], id="id", time="visit")
    assert done["age"].notna().all()
    assert done["lab"].count() == data["lab"].count()
