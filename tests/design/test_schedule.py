import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.errors import DataError
from tests.support import DATA, QUICK

LONG = {"id": "id", "time": "week", **QUICK}
INPUT = DATA / "input"


def test_actual_days_are_not_planned_visits():
    data = pb.read(DATA / "visit-day-varies-by-three-days.csv")
    with pytest.raises(DataError, match=r"'day' is not a schedule.*planned visit"):
        pb.impute(data, id="id", time="day", **QUICK)
    with pytest.raises(DataError, match="'day' is not a schedule"):
        pb.dropout(data, "y", id="id", time="day")
    formula, planned = "y ~ arm * day", data.assign(week=4 * (data.day / 28).round())
    for given in (data, pb.impute(planned, **LONG)):
        effect = pb.fit(formula, given, model=pb.Mixed("id")).tidy().estimate.iloc[-1]
        assert abs(effect) == approx(0.031, abs=0.006)  # lmer


def attendance(kind, i, rng):
    """One subject's times."""
    plan = np.arange(6) * 28
    return {
        "dropout": plan[: rng.geometric(0.35)],
        "intermittent": plan[(rng.random(6) < 0.6) | (plan == 0)],
        "late entry": plan[rng.integers(3) :],
        "fewer for some": plan if i % 2 else plan[[0, 3, 5]],
        "scatter": plan + rng.integers(-3, 4, 6) * (plan > 0),
        "a day late": plan + (rng.random(6) < 0.2) * (plan > 0),
        "any time": np.sort(rng.choice(40, 5, replace=False)),
        "unscheduled": np.append(plan, [] if i % 30 else [40]),
        "two cohorts": [0, 3, 6, 12] if i % 2 else [0, 6, 9, 12],
    }[kind]


def scheduled(kind, n, seed):
    rng = np.random.default_rng(seed)
    rows = [(i + 1, t) for i in range(n) for t in attendance(kind, i, rng)]
    return pd.DataFrame(rows, columns=["id", "day"]).assign(y=rng.normal(size=len(rows)))


@pytest.mark.parametrize("n", [40, 1000])
@pytest.mark.parametrize("kind", ["dropout", "intermittent", "late entry", "fewer for some"])
def test_real_schedules_pass(kind, n):
    pb.dropout(scheduled(kind, n, 0), "y", id="id", time="day")


@pytest.mark.parametrize("n", [40, 1000])
@pytest.mark.parametrize(
    "kind", ["scatter", "a day late", "any time", "unscheduled", "two cohorts"]
)
def test_other_times_are_refused(kind, n):
    data = scheduled(kind, n + 20 * (kind == "unscheduled"), 0)
    with pytest.raises(DataError, match=r"day.*planned visit"):
        pb.impute(data, id="id", time="day", **QUICK)


def test_iso_dates_are_visits_in_order():
    data = pb.read(INPUT / "visit-dates-iso.csv").sample(frac=1, random_state=1)
    found = pb.dropout(data, "score", id="id", time="visit")
    assert np.all(np.diff(pd.to_datetime(list(found.visits))) > np.timedelta64(0))
    assert len(found.visits) == data["visit"].nunique()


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
