import errno
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from pybridge.cli import cli
from pybridge.cli.command import PYTHON_ONLY, Command
from pybridge.mnar.reference import METHODS
from pybridge.options import declared
from pybridge.options.declared import OPTIONS
from pybridge.signatures import REQUIRED, parameters
from pybridge.simulation.amputation import MECHANISMS
from pybridge.simulation.simulate import DESIGNS
from pybridge.study.plan_file import KEYS
from tests.support import DATA, ROOT, cohort

COMMANDS = {name: built for name, built in cli.commands.items() if isinstance(built, Command)}


@pytest.fixture(autouse=True)
def files(tmp_path):
    cohort().to_csv(tmp_path / "d.csv", index=False)


def test_analyze_as_json_equals_python(command):
    run = command(
        "analyze",
        "d.csv",
        "--outcome",
        "died",
        "--exclude",
        "sbp,visits",
        "--keep",
        "site",
        "--m",
        4,
        "--seed",
        1,
        "--bootstrap",
        0,
        "--json",
        "-o",
        "r.html",
    )
    study = pb.analyze(
        pb.read("d.csv"), "died", exclude=["sbp", "visits"], keep=["site"], m=4, seed=1, bootstrap=0
    )
    found = json.loads(run.stdout)
    assert found == study.to_dict() and {"format_version", "mcar_test", "isni", "decision"} <= set(
        found
    )
    assert all(
        {"selected", "n", "coefficients"} <= set(found[key]) for key in ("stage_one", "final")
    )
    assert "Imputing" in run.stderr and "Decision path" in Path("r.html").read_text()


def test_demo(command):
    assert "200 resamples" in command("demo", "--save-trial", "t.csv").stdout
    assert "Synthetic" in Path("pybridge-demo.html").read_text() and pd.read_csv("t.csv").equals(
        pb.demo_trial()
    )


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (["patterns"], pb.patterns),
        (
            [
                "sensitivity",
                "sbp ~ bmi",
                "--delta",
                "sbp=-4:4:2",
                "--delta",
                "bmi",
                "--m",
                2,
                "--seed",
                1,
            ],
            lambda d: pb.sensitivity(
                "sbp ~ bmi", d, delta={"sbp": [-4, -2, 0, 2, 4], "bmi": None}, m=2, seed=1
            ),
        ),
        (
            ["selection-model", "died ~ age", "--gamma", "-1,0,1"],
            lambda d: pb.selection_model("died ~ age", d, gamma=[-1, 0, 1]),
        ),
        (["mcar", "--columns", "age,bmi"], lambda d: pb.mcar_test(d, ["age", "bmi"])),
        (["em", "--exclude", "site"], lambda d: pb.em(d, exclude=["site"])),
        (
            ["isni", "died ~ age", "--missing-model", "~ 1"],
            lambda d: pb.isni("died ~ age", d, missing_model="~ 1"),
        ),
        (
            ["fit", "--formula", "visits ~ age", "--family", "poisson", "--robust"],
            lambda d: pb.fit("visits ~ age", d, family="poisson", robust=True),
        ),
        (
            [
                "impute",
                "--m",
                2,
                "--seed",
                1,
                "--method",
                "sbp=norm",
                "--bounds",
                "sbp=120,",
                "--predictors",
                "bmi=age,sbp",
                "--derived",
                "half=bmi / 2",
                "--applies",
                "visits=died == 0",
                "--otherwise",
                "visits=0",
            ],
            lambda d: pb.impute(
                d,
                m=2,
                seed=1,
                method={"sbp": "norm"},
                bounds={"sbp": (120, None)},
                predictors={"bmi": ["age", "sbp"]},
                derived={"half": "bmi / 2"},
                applies={"visits": "died == 0"},
                otherwise={"visits": 0},
            ),
        ),
    ],
)
def test_each_command_equals_its_function(command, arguments, call):
    run = command(
        arguments[0], "d.csv", *arguments[1:], "-o", "out.json", "-o", "out.html", "-o", "out.csv"
    )
    result = call(pb.read("d.csv"))
    assert json.loads(Path("out.json").read_text()) == result.to_dict()
    assert run.stdout.strip() == result.text() and "Note:" not in run.stdout


@pytest.mark.parametrize("saved", ["i.pbi", "long.csv", "long.dta"])
def test_impute_then_fit(command, saved):
    command("impute", "d.csv", "--m", 4, "--seed", 1, "-o", saved)
    extras = [
        "--test",
        "site,age",
        "--test-method",
        "D3",
        "--contrast",
        "site[north]=1,site[west]=-1",
        "--effects",
        "site",
    ]
    run = command(
        "fit",
        saved,
        "died ~ age + site",
        *extras,
        "--predict",
        "d.csv",
        "p.csv",
        "--json",
        "-o",
        "r.html",
    )
    data = pb.read("d.csv")
    fit = pb.fit("died ~ age + site", pb.impute(data, m=4, seed=1))
    test, contrast, *effects = json.loads(run.stdout)["additions"]
    assert (
        test["p_value"] == approx(fit.test(["site", "age"], method="D3").p_value)
        and len(effects) == 2
    )
    assert contrast["coefficients"][0]["estimate"] == approx(fit.coefficients @ [0, 0, 1, -1])
    assert pd.read_csv("p.csv")["predicted_estimate"].to_numpy() == approx(
        fit.predict(data)["estimate"].to_numpy(), nan_ok=True
    )
    assert "Average marginal risk difference" in Path("r.html").read_text()


def test_exit_codes_and_remedies(command):
    coded = DATA / "cases" / "numeric-sentinel-codes.csv"
    assert '--missing "sbp=999"' in command("mcar", coded, code=1).stderr
    assert (
        "24.267"
        in command("mcar", coded, "--missing", "sbp=999", "--missing", "bmi=-99,-98").stdout
    )
    assert "one number or two" in command("mcar", coded, "--missing", "sbp=999,9", code=2).stderr
    assert "no file" in command("mcar", "nothing.csv", code=1).stderr
    command("analyze", "d.csv", code=2)
    command("mcar", "d.csv", "-o", "report.doc", code=2)


def test_without_r_native_results_are_untouched(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PYBRIDGE_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("PYBRIDGE_R", "private")
    run = command("mcar", "d.csv", "--check-r", "--json", "-o", "r.html", code=3)
    found = json.loads(run.stdout)
    assert [row["verdict"] for row in found.pop("r_check")] == ["not_run"]
    assert not found.pop("r_agrees") and "Little's test" in found.pop("r_not_checked")
    assert found.pop("r_mice_default") is None
    assert found == pb.mcar_test(pb.read("d.csv")).to_dict() and "pybridge r install" in run.stderr
    assert (
        "pybridge r install" in Path("r.html").read_text()
        and "r install" in command("r", "status", code=1).stderr
    )


def test_the_input_is_never_overwritten(command):
    before = Path("d.csv").read_bytes()
    os.symlink("d.csv", "link.csv")
    for output in ("d.csv", "link.csv"):
        assert "is the input file" in command("impute", "d.csv", "-o", output, code=1).stderr
    with pytest.raises(pb.PybridgeError, match="is the input file"):
        pb.impute(pb.read("d.csv"), m=2).export("d.csv")
    assert Path("d.csv").read_bytes() == before


@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]
)
def test_a_failed_write_leaves_the_old_file_and_no_other(command, monkeypatch, failure):
    def fail_midway(path, text, **options):
        path.write_bytes(b"half")
        raise failure

    Path("r.html").write_text("old")
    monkeypatch.setattr(Path, "write_text", fail_midway)
    assert "chi-square" in command("mcar", "d.csv", "-o", "r.html", "--force", code=1).stdout
    assert Path("r.html").read_text() == "old" and sorted(os.listdir()) == ["d.csv", "r.html"]


def test_text_stays_text_in_a_spreadsheet(command):
    data = cohort().rename(columns={"age": "=cmd()"}).replace({"west": "@SUM(A1)", "east": "-5"})
    data.to_csv("e.csv", index=False)
    command("impute", "e.csv", "--m", 2, "-o", "long.csv")
    long = pd.read_csv("long.csv")
    assert "'=cmd()" in long and set(long["site"].dropna()) == {"'@SUM(A1)", "-5", "north"}


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_under_a_memory_cap_a_large_job_is_refused_with_its_size(tmp_path):
    line = f"ulimit -v 3000000; {sys.executable} -m pybridge impute d.csv --m 400000"
    run = subprocess.run(
        ["bash", "-c", line], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 1 and "GB of memory" in run.stderr and "Traceback" not in run.stderr


def test_help_has_examples_and_needs_no_heavy_import(command):
    helps = [command(name, "--help").stdout for name in cli.commands if name != "r"]
    assert all(
        part in text for text in helps for part in ("Example:", "--json", "-o,", "--check-r")
    )
    check = (
        "import sys; from pybridge.cli import cli\n"
        "for name in cli.commands: cli([name, '--help'], standalone_mode=False)\n"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_is_declared_and_offered(name):
    built = COMMANDS[name]
    signature = inspect.signature(getattr(pb, built.function)).parameters
    wanted = set(built.only or signature) - set(PYTHON_ONLY)
    assert wanted <= set(OPTIONS)
    if built.repeated and "model" not in built.repeated.offered:
        wanted = wanted - {"model"} | {"id", "time"}
    assert wanted <= {option.name for option in built.params}


@pytest.mark.parametrize(
    "name", sorted({"read", "GEE", "Mixed", "MMRM", *(c.function for c in COMMANDS.values())})
)
def test_the_defaults_read_from_the_source_are_the_real_ones(name):
    real = {}
    for key, parameter in inspect.signature(getattr(pb, name)).parameters.items():
        real[key] = REQUIRED if parameter.default is parameter.empty else parameter.default
        if key in PYTHON_ONLY or real[key] == ():
            real[key] = None
    assert parameters(name) == real


def test_no_declaration_is_idle():
    offered = {(c.key, option.name) for c in COMMANDS.values() for option in c.params}
    assert set(OPTIONS) <= {*KEYS, *(name for _, name in offered)}
    assert {*declared._REWORDED, *declared._EXCEPTIONS} <= offered


def test_the_choices_are_the_librarys():
    assert set(OPTIONS["design"].kind.choices) == set(DESIGNS)
    assert OPTIONS["mechanism"].kind.choices == MECHANISMS
    assert set(declared.declared("reference_based", "method").kind.choices) == set(METHODS)


@pytest.mark.parametrize("name", [name for name, built in COMMANDS.items() if built.repeated])
def test_help_and_reference_name_the_model_that_id_implies(command, name):
    implied = COMMANDS[name].repeated.implied
    assert f"the model is {implied}" in command(name, "--help").stdout
    assert re.search(rf"^\| `{implied}` .*`{name}`", (ROOT / "docs/reference.md").read_text(), re.M)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", None),
        ("--id a", pb.Mixed("a")),
        ("--id a --ml", pb.Mixed("a", reml=False)),
        ("--id a --correlation independence", pb.GEE("a", correlation="independence")),
        ("--id a --time b --model MMRM", pb.MMRM("a", "b")),
        ("--id a --time b --covariance ar1 --ml", pb.MMRM("a", "b", covariance="ar1", reml=False)),
    ],
)
def test_options_make_the_model(command, monkeypatch, options, model):
    def isni(formula, data, model=None):
        raise pb.DataError(repr(model))

    monkeypatch.setattr("pybridge.screens.isni.isni.isni", isni)
    assert repr(model) in command("isni", "sbp ~ age", "d.csv", *options.split(), code=1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit d.csv", "one formula"),
        ("fit d.csv sbp~age -f sbp~bmi", "one formula"),
        ("fit d.csv sbp~age --model gee", "need --id"),
        ("fit d.csv sbp~age --id a --random ~1 --correlation ar1", "one --model"),
        ("fit d.csv sbp~age --contrast age=x", "--contrast: 'x' is not a number"),
        ("impute d.csv --bounds sbp=1", "--bounds: '1' is not of the form LOW,HIGH"),
        ("impute d.csv --method no_such:method", "PYTHONPATH"),
        ("compare d.csv sbp~age -m 1", "x>=2"),
        ("compare d.csv sbp~age --baseline nothing", "neither a column nor a number"),
        ("selection-model d.csv sbp~age --gamma 2:1:1", "FROM:TO:STEP"),
        ("dropout d.csv --outcome sbp", "--id and --time"),
        ("joint-model d.csv sbp~age --id a", "--id and --time"),
        ("reference-based d.csv sbp~age --id a --time b --reference c", "--arm"),
        ("ampute d.csv", "--columns"),
        ("simulate -f sbp~age", "the data too"),
    ],
)
def test_wrong_usage(command, line, message):
    assert message in command(*line.split(), code=2).stderr


def test_a_report_gives_the_seed_only_if_the_command_drew_one(command):
    command("impute", "d.csv", "-m", 2, "--workers", 1, "-o", "i.pbi", "-o", "i.html")
    assert f"--seed {pb.load('i.pbi').seed}" in Path("i.html").read_text()
    command("sensitivity", "i.pbi", "sbp ~ age", "--delta", "0,1", "--workers", 1, "-o", "s.html")
    assert "--seed" not in Path("s.html").read_text()


def test_every_public_name_loads():
    assert [name for name in pb.__all__ if not hasattr(pb, name)] == []


def test_a_contrast_may_name_a_level_with_an_equals_sign(command):
    data = pd.read_csv("d.csv")
    data.assign(band=data["age"].gt(60).map({True: "over", False: "up to =60"})).to_csv("b.csv")
    run = command("fit", "b.csv", "sbp ~ band", "--contrast", "band[up to =60]=2", "--json")
    found = json.loads(run.stdout)
    doubled = found["additions"][0]["coefficients"][0]["estimate"]
    assert doubled == approx(2 * found["coefficients"][1]["estimate"])


def test_imputations_are_refused_where_one_data_set_is_needed(command):
    command("impute", "d.csv", "-m", 2, "-o", "i.pbi")
    assert "holds imputations" in command("ipw", "i.pbi", "sbp ~ age", code=1).stderr
