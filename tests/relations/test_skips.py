import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import QUICK, mortal, notice, noticed, with_dropout

LONG = {"id": "id", "time": "week", **QUICK}
ALIVE = {"y": "alive == 1"}


def skipped(result):
    """Each column that is said to be skipped, with the column that decides it."""
    return [one.columns for one in noticed(result, "skip_pattern")]


def survey(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.uniform(5, 80, n).round(), "x": rng.normal(size=n)})
    data["ever smoked"] = rng.choice(["No", "Yes"], n)
    data["y"] = data.x + rng.normal(size=n)
    data["now"] = pd.Series(rng.integers(0, 2, n)).where(data["ever smoked"] == "Yes")
    data["hours"] = pd.Series(rng.normal(38, 4, n)).where(data.age.between(18, 65))
    return data


def test_skip_patterns_are_noticed_and_the_remedy_works():
    data = survey()
    text = " ".join(one.remedy for one in noticed(pb.impute(data, m=2, **QUICK), "skip_pattern"))
    applies = {}
    for python, shell in re.findall(r"applies=(\{.*?\}) \(--applies ('.*?')\)", text):
        applies |= (one := ast.literal_eval(python))
        assert shlex.split(shell) == ["=".join(*one.items())]
    assert applies == {"now": '`ever smoked` != "No"', "hours": "age >= 18 & age <= 65"}
    imputed = pb.impute(data, applies=applies, m=2, **QUICK)
    assert not skipped(imputed)
    assert imputed.complete(0).isna().equals(data.isna())


def test_a_skip_pattern_reaches_analyze_and_pooled_fits():
    data = survey()
    assert ("now", "ever smoked") in skipped(pb.analyze(data, "y", m=3, bootstrap=0, **QUICK))
    imputed = pb.impute(data, m=2, **QUICK)
    assert ("now", "ever smoked") in skipped(pb.fit("y ~ now", imputed))
    assert not skipped(pb.fit("y ~ x", imputed))


def test_death_is_noticed_as_a_skip_pattern():
    data = with_dropout(mortal())
    found = notice(pb.impute(data, m=2, **LONG), "skip_pattern")
    assert "applies={'y': 'alive != 0'}" in found.remedy
    assert not skipped(pb.impute(data, applies=ALIVE, m=2, **LONG))


@pytest.mark.parametrize("slope", [0, 1, 3])
def test_chance_and_steep_trends_are_no_skip_pattern(slope):
    rng = np.random.default_rng(slope)
    data = pd.DataFrame({"x": rng.normal(size=2000), "site": rng.integers(0, 40, 2000)})
    data["site"] = "s" + data.site.astype(str)
    for j in range(10):
        gone = rng.random(2000) < 1 / (1 + np.exp(-slope * data.x))
        data[f"v{j}"] = pd.Series(rng.normal(size=2000)).mask(gone)
    assert not skipped(pb.impute(data, m=1, iterations=1, **QUICK))
