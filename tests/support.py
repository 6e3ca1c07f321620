"""Data that the tests share."""

import json
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from pybridge.rbridge import checking

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "stored"
REAL = ROOT.parent / "shared" / "data"
CASES = json.loads((DATA / "cases" / "expected.json").read_text())["cases"]
ISNI_CASES = json.loads((DATA / "isni" / "expected.json").read_text())["cases"]
QUICK = {"seed": 1, "workers": 1}
REPEATED_MODELS = [
    pb.GEE("id", "visit", correlation="ar1"),
    pb.GEE("id", "visit", correlation="unstructured"),
    pb.Mixed("id", "visit", random="~ visit"),
    pb.MMRM("id", "visit"),
    pb.MMRM("id", "visit", covariance="ar1", reml=False),
]


def real(name):
    if not (REAL / name).exists():
        pytest.skip(
            f"The real study {name} is not ours to distribute, and is not in ../shared/data."
        )
    return REAL / name


def case(name, **options):
    return pb.read(DATA / "cases" / f"{name}.csv", **options)


@cache
def _source():
    return "".join(path.read_text("utf-8") for path in (ROOT / "pybridge").rglob("*.py"))


def noticed(result, *codes):
    """The notices that have these codes. A misspelt code must not pass for an absent notice."""
    assert [code for code in codes if f'"{code}"' not in _source()] == []
    return [one for one in result.notices if one.code in codes]


def notice(result, code):
    """The one notice that has this code."""
    found = noticed(result, code)
    assert len(found) == 1, result.notices
    return found[0]


def lacked(fit):
    """The codes of the notices about what the imputation model lacked."""
    codes = "imputation_lacked_column", "imputation_lacked_hazard", "imputation_lacked_term"
    return [one.code for one in noticed(fit, *codes)]


def said(result):
    return " ".join(map(str, result.notices))


def table(result):
    return result.tidy().set_index("term")


def checked(result):
    """check_r, less the run of mice's defaults, which is slow and has no part in any verdict."""
    jobs_for = checking.jobs_for

    def with_verdicts(result):
        return (job for job in jobs_for(result) if job.beside is None)

    with mock.patch.object(checking, "jobs_for", with_verdicts):
        return pb.check_r(result)


def agreeing(result):
    """The checks that ran, after asserting that all of them agree."""
    rows = checked(result).tidy()
    rows = rows[(rows["reference"] != "isni") | (rows["verdict"] != "not_run")]
    assert (
        rows.loc[rows["verdict"] != "agree", ["quantity", "native", "r", "note"]].to_dict("records")
        == []
    )
    return set(rows["reference"])


def expit(x):
    return 1 / (1 + np.exp(-x))


def cohort(n=400, seed=0, holes=True):
    """A column of every type and an outcome for every family; missing at random given age."""
    random = np.random.default_rng(seed)
    age, frailty = random.normal(size=(2, n))
    data = pd.DataFrame(
        {
            "age": 60 + 10 * age,
            "bmi": 27 + 3 * frailty + age,
            "smoker": (random.random(n) < expit(0.5 * frailty - 0.5)).astype(float),
            "site": np.array(["east", "north", "west"])[
                (random.gumbel(size=(n, 3)) + np.outer(age, [0, 0.6, -0.4])).argmax(1)
            ],
            "grade": pd.Categorical.from_codes(
                np.digitize(frailty + random.logistic(size=n), [-1, 0.8]),
                ["mild", "moderate", "severe"],
                ordered=True,
            ),
        }
    )
    risk = 0.6 * age + 0.5 * frailty + 0.7 * data["smoker"] + 0.6 * (data["site"] == "west")
    data["sbp"] = 130 + 8 * risk + random.normal(0, 8, n)
    data["died"] = (random.random(n) < expit(risk - 0.5)).astype(float)
    data["visits"] = random.poisson(np.exp(0.3 + 0.4 * risk)).astype(float)
    for name in ("bmi", "smoker", "site", "grade", "sbp", "died", "visits") if holes else ():
        data.loc[random.random(n) < expit(0.8 * age - 2.2), name] = np.nan
    return data


def survival(n=400, seed=0):
    random = np.random.default_rng(seed)
    data = cohort(n, seed, holes=False)[["age", "bmi", "smoker", "site"]]
    time = random.exponential(20 * np.exp(-0.04 * (data["age"] - 60) - 0.15 * (data["bmi"] - 27)))
    censored = random.uniform(5, 60, n)
    data = data.assign(
        time=np.ceil(np.minimum(time, censored)), status=(time < censored).astype(int)
    )
    data.loc[random.random(n) < expit(data["status"] - 1.8), "bmi"] = np.nan
    return data


def nodes_and_deaths(n=4000):
    """Half have no positive node, and therapy goes to those who do. The effect levels off."""
    random = np.random.default_rng(0)
    positive = random.random(n) < 0.5
    nodes = positive * np.ceil(random.gamma(1.2, 4, n))
    therapy = 1 * (random.random(n) < 0.02 + 0.3 * positive)
    death = random.exponential(20 * np.exp(-0.6 * np.log1p(nodes)))
    end = random.uniform(3, 12, n)
    columns = {"years": np.minimum(death, end), "died": 1 * (death < end), "therapy": therapy}
    full = pd.DataFrame(columns | {"nodes": nodes})
    return full, full.assign(nodes=full["nodes"].mask(random.random(n) < 0.3))


def depression():
    return pb.read(real("antidepressant.csv"), types={"VISIT": ["4", "5", "6", "7"]})


def follow_ups():
    """No row for the baseline, nor for a missed visit."""
    data = pb.demo_trial()
    base = data["score"].groupby(data["id"]).transform("first")
    data = data.assign(base=base, change=data["score"] - base)
    return data[data["visit"] > 0].dropna()


def mortal(n=300, seed=0):
    """Complete data in which a low score brings death."""
    rng = np.random.default_rng(seed)
    arm, y, alive = rng.integers(0, 2, n), rng.normal(size=(n, 4)), np.ones((n, 4))
    for j in range(1, 4):
        y[:, j] = 0.7 * y[:, j - 1] + 0.3 * arm + 0.7 * y[:, j]
        alive[:, j] = alive[:, j - 1] * (rng.random(n) > 1 / (1 + np.exp(2.2 + y[:, j - 1])))
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(1, n + 1), 4),
            "week": np.tile([0, 4, 8, 12], n),
            "arm": np.repeat(arm, 4),
            "y": np.where(alive, y + 20, np.nan).ravel(),
            "alive": alive.ravel(),
        }
    )


def leaving(data, seed=1):
    """Marks the visits after dropout, which a low score brings too."""
    before = data.groupby("id").y.shift() - 20
    leaves = np.random.default_rng(seed).random(len(data)) < 1 / (1 + np.exp(1.8 + before))
    return leaves.groupby(data.id).cummax()


def with_dropout(data):
    return data.assign(y=data.y.mask(leaving(data)))


def hers(dropout=None):
    data = pb.read(real("hers_long_base_visit1_only_saved.csv"))
    return data[data[dropout] == 0] if dropout else data


def types(data):
    return pb.codebook(data).tidy().set_index("variable")["type"].to_dict()


def text_of(study, folder):
    return pb.report(study, folder / "report.html").read_text(encoding="utf-8")


def at(result, **where):
    table = result.tidy()
    rows = table[(table[list(where)] == pd.Series(where)).all(axis=1)]
    return rows.drop(columns=list(where)).reset_index(drop=True)


def measures(result):
    return result.tidy().set_index("measure")
