"""Cells that must not be imputed: after death, at times never planned, and questions not asked."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import pybridge as pb
from pybridge.cli import cli
from pybridge.errors import DataError
from tests.support import DATA, notice, noticed

QUICK = {"seed": 1, "workers": 1}
LONG = {"id": "id", "time": "week", **QUICK}
ALIVE = {"y": "alive == 1"}
WEEKS = np.array([0, 4, 8, 12])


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
            "week": np.tile(WEEKS, n),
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


def as_filed(data):
    """No row after dropout or after the record of a death, and some visits missed."""
    missed = (np.random.default_rng(2).random(len(data)) < 0.15) & (data.week > 0)
    kept = data[~leaving(data) & ~missed]
    return kept[kept.groupby("id").alive.shift() != 0]


def skipped(result):
    """Each column that is said to be skipped, with the column that decides it."""
    return [one.columns for one in noticed(result, "skip_pattern")]


def require_coherent(imputed):
    for one in imputed:
        assert (one.y.notna() == (one.alive == 1)).all()
        assert one.alive.notna().all()
        assert not (one.groupby("id").alive.diff() > 0).any()


def test_nothing_after_death():
    require_coherent(
        pb.impute(pb.read(DATA / "visits-after-death.csv"), applies=ALIVE, m=2, **LONG)
    )


def test_no_row_after_a_death_is_still_death():
    full = mortal()
    data = with_dropout(full)[full.groupby("id").alive.shift() != 0]
    imputed = pb.impute(data, applies=ALIVE, m=3, **LONG)
    require_coherent(imputed)
    assert all((one.alive == full.alive).all() for one in imputed)


@pytest.mark.parametrize("hide", [with_dropout, as_filed])
def test_survival_and_the_survivors_means_are_recovered(hide):
    full = mortal(6000)
    imputed = pb.impute(hide(full), applies=ALIVE, m=5, **LONG)
    require_coherent(imputed)
    found, truth = (d.groupby("week").mean() for d in (pd.concat(list(imputed)), full))
    assert found.y.to_numpy() == approx(truth.y.to_numpy(), abs=0.04)
    assert found.alive.to_numpy() == approx(truth.alive.to_numpy(), abs=0.02)


@pytest.mark.parametrize("survivors", [0, 1])
def test_a_last_visit_that_hardly_anyone_lives_to(survivors):
    data = with_dropout(mortal())
    lives = (data.week < 12) | data.id.isin(data.id[data.week == 12][data.y.notna()][:survivors])
    data = data.assign(alive=data.alive * lives, y=data.y.where(lives))
    imputed = pb.impute(data, applies=ALIVE, m=2, **LONG)
    require_coherent(imputed)
    assert not noticed(imputed, "not_modelled")


def test_a_score_shows_that_its_subject_was_alive():
    data = with_dropout(mortal())
    data["alive"] = data.alive.mask(np.random.default_rng(3).random(len(data)) < 0.3)
    require_coherent(pb.impute(data, applies=ALIVE, m=5, **LONG))


def test_death_among_other_states_and_clauses():
    data = as_filed(mortal())
    living = np.random.default_rng(0).choice(["home", "ward"], len(data))
    data = data.assign(state=np.where(data.alive, living, "dead"), y=data.y.where(data.week > 0))
    rule = {"y": 'week > 0 & state != "dead"'}
    for one in pb.impute(data.drop(columns="alive"), applies=rule, m=3, **LONG):
        dead = one.state == "dead"
        assert one.state.notna().all()
        assert (dead == dead.groupby(one.id).cummax()).all()
        assert (one.y.notna() == (~dead & (one.week > 0))).all()


def test_the_week_of_death():
    full = mortal()
    died = full.week.where(full.alive == 0).groupby(full.id).transform("min")
    data = with_dropout(full).assign(died=died).drop(columns="alive")
    with pytest.raises(DataError, match="'died' is blank") as refusal:
        pb.impute(data, applies={"y": "week < died"}, **LONG)
    remedy = re.search(r'"(.*)"', str(refusal.value))[1]
    for given, rule in ((data, remedy), (data.fillna({"died": 16}), "week < died")):
        for one in pb.impute(given, applies={"y": rule}, m=2, **LONG):
            assert (one.y.notna() == (full.alive == 1)).all()
            assert one.died.equals(given.died)


def test_otherwise_fills_the_dead_and_a_stray_value_does_not():
    data = with_dropout(mortal())
    dead = data.alive == 0
    zeros = pb.impute(data, applies=ALIVE, otherwise={"y": 0}, m=1, **LONG).complete(0)
    assert (zeros.y[dead] == 0).all()
    assert (zeros.y[~dead] > 10).all()
    data.loc[dead.idxmax(), "y"] = 19.0
    assert pb.impute(data, applies=ALIVE, m=1, **LONG).complete(0).y[dead].count() == 1


def test_a_baseline_condition_with_holes_is_one_for_each_subject():
    rng, data = np.random.default_rng(0), mortal()[["id", "week", "arm"]]
    smoker, hidden = (np.repeat(rng.random(300) < p, 4) for p in (0.5, 0.2))
    data["packs"] = np.where(smoker & (rng.random(1200) < 0.7), rng.normal(9, 1, 1200), np.nan)
    data["smoker"] = np.where(hidden, np.nan, smoker)
    for one in pb.impute(data, applies={"packs": "smoker == 1"}, m=5, **LONG):
        assert (one.groupby("id").smoker.nunique() == 1).all()
        assert (one.packs.notna() == (one.smoker == 1)).all()
        assert one.packs.dropna().between(4, 14).all()


@pytest.mark.parametrize("once", [False, True])
def test_change_from_baseline(once):
    full = mortal()
    base = full.groupby("id").y.transform("first")
    data = as_filed(full.assign(base=base.where(full.week == 0) if once else base))
    options = {"derived": {"change": "y - base"}, "formula": "change ~ base + arm * week"}
    imputed = pb.impute(data, applies=ALIVE, m=2, **options, **LONG)
    pb.fit(options["formula"], imputed, model=pb.GEE("id"))
    require_coherent(imputed)
    for one in imputed:
        assert one.change.to_numpy() == approx((one.y - base).to_numpy(), nan_ok=True)


def test_derived_columns_agree_with_their_parts_and_can_be_conditions():
    rng, data = np.random.default_rng(0), mortal()[["id", "week", "arm"]]
    data["m"] = np.repeat(rng.normal(1.7, 0.08, 300), 4)
    data["kg"] = np.repeat(rng.normal(75, 9, 300), 4) + rng.normal(0, 3, 1200)
    data["bmi"] = data.kg / data.m**2
    data["dose"] = pd.Series(rng.normal(50, 5, 1200)).where(data.bmi > 25)
    data["m"] = data.m.mask(data.id % 5 == 0)
    for name in ("kg", "bmi"):
        data[name] = data[name].mask(rng.random(1200) < 0.3)
    data["dose"] = data.dose.mask(data.bmi.isna())
    derived = {"bmi": "kg / m^2", "rate": "kg / (week + 1)"}
    for one in pb.impute(data, derived=derived, applies={"dose": "bmi > 25"}, m=2, **LONG):
        assert (one.groupby("id").m.nunique() == 1).all()
        assert one.bmi.to_numpy() == approx((one.kg / one.m**2).to_numpy(), rel=1e-4)
        assert one.rate.to_numpy() == approx((one.kg / (one.week + 1)).to_numpy())
        assert (one.dose.notna() == (one.bmi > 25)).all()


@pytest.mark.parametrize("hide", [with_dropout, as_filed])
@pytest.mark.parametrize(
    "model",
    [
        pb.GEE("id", "week", correlation="ar1"),
        pb.Mixed("id", random="~ week"),
        pb.MMRM("id", "week"),
    ],
)
def test_pooled_fits_average_those_of_the_living(hide, model):
    formula = "y ~ arm * week"
    imputed = pb.impute(hide(mortal()), applies=ALIVE, m=3, **LONG)
    each = [pb.fit(formula, one, model=model).tidy().estimate for one in imputed]
    pooled = pb.fit(formula, imputed, model=model).tidy().estimate
    assert pooled.to_numpy() == approx(np.mean(each, axis=0), abs=1e-4)


def test_command_line_saving_and_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_filed(mortal()).to_csv("trial.csv", index=False)
    for line in (
        "impute trial.csv --id id --time week --applies 'y=alive == 1' --derived 'z=y - week' "
        "--m 3 --seed 1 --workers 1 -o a.pbi -o a.html -o a.csv",
        "fit a.pbi 'z ~ arm * factor(week)' --model mmrm --id id --time week --arm arm -o b.html",
    ):
        result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    require_coherent(pb.load("a.pbi"))
    assert "only where alive == 1" in Path("a.html").read_text()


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
