"""Plan files."""

import json
import shutil
from pathlib import Path

import pytest

import pybridge as pb
from tests.support import DATA, cohort, said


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
    assert "departs from its plan in m" in said(pb.run_plan("plan.toml", m=3))
    assert "These data differ" in said(pb.run_plan("plan.toml", data[1:]))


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
        ("outcome = died", "TOML"),
        ("format_version = 2\nnew = 1", "upgrade"),
        ("", "Name the outcome"),
    ],
)
def test_a_faulty_plan_is_refused(command, text, message):
    Path("plan.toml").write_text(f'\ufeffdata = "data/d.csv"\n{text}\n', newline="\r\n")
    assert message in command("analyze", "--plan", "plan.toml", code=1).stderr
