"""What an output may replace, and that it is written whoever is listening."""

import subprocess
import sys
from pathlib import Path

import pytest

import pybridge as pb
import pybridge.cli
from tests.support import cohort

IMPUTE = ["impute", "d.csv", "--m", 2, "--iterations", 1, "--workers", 1]
FIT = ["fit", "d.csv", "sbp ~ age"]


@pytest.fixture(autouse=True)
def files(command, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    cohort(60).to_csv("d.csv", index=False)


@pytest.mark.parametrize(
    "line",
    [
        *([*FIT, "-o", f"mine.{ending}"] for ending in ("csv", "html", "json", "xlsx", "pdf")),
        *([*IMPUTE, "-o", f"mine.{ending}"] for ending in ("csv", "dta", "pbi", "rds")),
        [*FIT, "--predict", "d.csv", "mine.csv"],
        ["ampute", "d.csv", "--columns", "age", "-o", "mine.csv"],
        ["analyze", "d.csv", "--outcome", "died", "-o", "mine.toml"],
        ["demo", "--save-data", "mine.csv"],
        ["demo", "--save-trial", "mine.csv"],
    ],
)
def test_a_file_of_the_users_stops_the_run_before_any_work(command, line):
    mine = Path(line[-1])
    mine.write_text("age,sbp\n61,120\n")
    run = command(*line, code=1)
    assert "--force" in run.stderr
    assert run.stdout == ""
    assert mine.read_text() == "age,sbp\n61,120\n"


@pytest.mark.parametrize("ending", ["csv", "json", "pbi", "parquet"])
def test_a_command_replaces_its_own_output(command, ending):
    command(*IMPUTE, "--seed", 1, "-o", f"out.{ending}")
    first = Path(f"out.{ending}").read_bytes()
    command(*IMPUTE, "--seed", 2, "-o", f"out.{ending}")
    assert Path(f"out.{ending}").read_bytes() != first


def test_but_not_another_kind_nor_an_edited_or_read_only_one(command):
    command(*IMPUTE, "-o", "long.csv")
    assert "--force" in command(*FIT, "-o", "long.csv", code=1).stderr
    command(*FIT, "-o", "fit.csv", "-o", "fit.json")
    with open("fit.csv", "a") as table:
        table.write("my note\n")
    assert "--force" in command(*FIT, "-o", "fit.csv", code=1).stderr
    Path("fit.json").chmod(0o444)
    assert "read-only" in command(*FIT, "-o", "fit.json", code=1).stderr


def test_force_replaces_anything_but_the_input(command):
    Path("mine.csv").write_text("age\n61\n")
    command(*FIT, "-o", "mine.csv", "--force")
    assert Path("mine.csv").read_text().startswith("term,")
    assert "input file" in command(*FIT, "-o", "d.csv", "--force", code=1).stderr


def test_python_keeps_the_users_files_too():
    imputed = pb.impute(cohort(60), m=2, iterations=1, seed=1)
    before = Path("d.csv").read_bytes()
    for write in (imputed.export, imputed.save, lambda path: pb.report(imputed, path)):
        with pytest.raises(pb.PybridgeError, match="force=True"):
            write("d.csv")
    assert Path("d.csv").read_bytes() == before
    imputed.export("d.csv", force=True)
    assert pb.from_long("d.csv").m == 2


def test_outputs_are_written_when_nobody_reads():
    line = [sys.executable, "-m", "pybridge", *FIT, "-o", "fit.csv"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        run.stdout.close()
    assert run.returncode == 0
    assert Path("fit.csv").read_text().startswith("term,")


def test_windows_does_not_expand_a_formula(monkeypatch):
    passed = {}
    monkeypatch.setattr(pybridge.cli, "cli", lambda **options: passed.update(options))
    monkeypatch.setattr(pybridge.cli, "outlasting_reader", lambda stream: stream)
    for call in ("signal.signal", "gc.set_threshold", "atexit.register"):
        monkeypatch.setattr(call, lambda *arguments: None)
    pybridge.cli.main()
    assert passed["windows_expand_args"] is False
