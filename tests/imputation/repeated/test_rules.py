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
from tests.support import DATA, QUICK, leaving, mortal, noticed, with_dropout

LONG = {"id": "id", "time": "week", **QUICK}
ALIVE = {"y": "alive == 1"}


def as_filed(data):
    """No row after dropout or after the record of a death, and some visits missed."""
    missed = (np.random.default_rng(2).random(len(data)) < 0.15) & (data.week > 0)
    kept = data[~leaving(data) & ~missed]
    return kept[kept.groupby("id").alive.shift() != 0]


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
