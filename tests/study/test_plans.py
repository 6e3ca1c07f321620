"""Plan files."""

import json
import re
import shutil
from pathlib import Path

import pytest

import pybridge as pb
from pybridge.signatures import parameters
from pybridge.study.plan_file import KEYS
from tests.support import DATA, ROOT, cohort, said


@pytest.fixture(autouse=True)
def files(command):
    Path("data").mkdir()
    cohort().fillna({"bmi": -99}).rename(columns={"age": 'âge "x"'}).to_csv(
        "data/d.csv", index=False
    )


def test_every_run_can_write_the_plan_that_repeats_it(command):
    Path("out").mkdir()
    first = command(
        *[
            "analyze",
            "data/d.csv",
            "--outcome",
            "died",
            "--exclude",
            "sbp,visits",
            "--missing",
            "bmi=-99",
            "--m",
            "3",
        ],
        *[
            "--types",
            "grade=mild,moderate,severe",
            "--thresholds",
            "mcar=0.9",
            "--bootstrap",
            "3",
            "--workers",
            "1",
        ],
        *["--keep", 'âge "x"', "--labels", "died=Death", "--json", "-o", "out/plan.toml"],
    )
    again = command("analyze", "--plan", "out/plan.toml", "--json", "-o", "out/again.toml")
    assert again.stdout == first.stdout
    assert Path("out/again.toml").read_text() == Path("out/plan.toml").read_text()
    assert pb.run_plan("out/plan.toml", workers=1).to_dict() == json.loads(first.stdout)
    assert (
        "input file"
        in command("analyze", "--plan", "out/plan.toml", "-o", "out/plan.toml", code=1).stderr
    )


def test_departures_from_the_plan_and_other_data_are_noted():
    data = pb.read("data/d.csv", missing={"bmi": [-99]})
    pb.write_plan(pb.analyze(data, "died", m=2, bootstrap=0), "plan.toml")
    assert "plan" not in said(pb.run_plan("plan.toml"))
    departure = pb.run_plan("plan.toml", m=3).notices[0]
    assert departure.code == "departs_from_plan"
    assert "in m" in departure.fact
    assert pb.run_plan("plan.toml", data[1:]).notices[0].code == "other_data"


def test_a_plan_of_version_1_still_runs():
    shutil.copy(DATA / "version-1.toml", "plan.toml")
    shutil.copy(DATA / "version-1.csv", "version-1.csv")
    study = pb.run_plan("plan.toml")
    assert "plan" not in said(study) and study.question.thresholds.screen == 0.3
    assert "By '.imp', each patient has several rows" in said(study)
    assert (study.seed, study.imputations.m, study.question.keep) == (7, 3, ("age",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('outcom = "died"', "Did you mean 'outcome'"),
        ('outcome = "died"\n[thresholds]\nscren = 0.1', "Did you mean 'screen'"),
        ('outcome = "died"\nm = "20"', "whole number"),
        ('outcome = "died"\nkeep = [1]', "list of names"),
        ('outcome = "died"\nm = 1', "In the plan, m must be a whole number of at least 2"),
        ('outcome = "died"\nseed = true', "whole number"),
        ('outcome = "died"\nscheduler = "elsewhere"', "no plan key 'scheduler'"),
        ("outcome = died", "TOML"),
        ("format_version = 2\nnew = 1", "upgrade"),
        ("", "Name the outcome"),
    ],
)
def test_a_faulty_plan_is_refused(command, text, message):
    Path("plan.toml").write_text(f'\ufeffdata = "data/d.csv"\n{text}\n', newline="\r\n")
    assert message in command("analyze", "--plan", "plan.toml", code=1).stderr


@pytest.mark.parametrize(
    "wrong", [{"outcome": None}, {"m": 1}, {"keep": [1]}, {"keep": 1}, {"stepwise": "no"}]
)
def test_python_is_checked_as_a_plan_is(wrong):
    with pytest.raises(pb.DataError, match=f"{next(iter(wrong))} must be"):
        pb.analyze(cohort(), **{"outcome": "died"} | wrong)


def test_a_plan_holds_every_option_but_how_it_is_run():
    assert set(parameters("analyze")) - set(KEYS) == {"scheduler", "progress"}


def test_the_manual_lists_the_keys():
    section = (ROOT / "docs/formats.md").read_text().split("\n## ")[1]
    listed = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"\w+", listed)) == set(KEYS)
