import json
from pathlib import Path

import pytest

import pybridge as pb
from benchmarks.make_trial import trial

FORMULA = "score ~ arm * visit"
LONG = ["--id", "id", "--time", "visit"]


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (
            ["fit", FORMULA, "--correlation", "ar1"],
            lambda d: pb.fit(FORMULA, d, model=pb.GEE("id", "visit", correlation="ar1")),
        ),
        (
            ["fit", FORMULA, "--model", "mmrm", "--ml"],
            lambda d: pb.fit(FORMULA, d, model=pb.MMRM("id", "visit", reml=False)),
        ),
        (["fit", "high ~ arm"], lambda d: pb.fit("high ~ arm", d, model=pb.Mixed("id", "visit"))),
        (
            ["isni", FORMULA, "--missing-model", "~ yp"],
            lambda d: pb.isni(FORMULA, d, model=pb.Mixed("id", "visit"), missing_model="~ yp"),
        ),
        (
            ["ipw", FORMULA, "--trim", 0.99],
            lambda d: pb.ipw(
                FORMULA, d, model=pb.GEE("id", "visit", correlation="independence"), trim=0.99
            ),
        ),
        (
            ["compare", FORMULA, "--m", 3, "--seed", 1, "--arm", "arm"],
            lambda d: pb.compare(FORMULA, d, model=pb.GEE("id", "visit"), m=3, seed=1, arm="arm"),
        ),
        (["dropout", "--outcome", "high"], lambda d: pb.dropout(d, "high", id="id", time="visit")),
        (["mechanism", FORMULA], lambda d: pb.mechanism(FORMULA, d, id="id", time="visit")),
        (
            ["impute", "--m", 2, "--seed", 1],
            lambda d: pb.impute(d, m=2, seed=1, id="id", time="visit"),
        ),
    ],
)
def test_each_command_equals_its_function(command, arguments, call):
    trial(150, gaps=0.05).to_csv("t.csv", index=False)
    run = command(
        arguments[0], "t.csv", *arguments[1:], *LONG, "--json", "-o", "r.html", "-o", "r.csv"
    )
    result = call(pb.read("t.csv"))
    assert json.loads(run.stdout) == result.to_dict()
    assert "nan" not in repr(result).split()
    assert ">nan" not in Path("r.html").read_text()


def test_wide_data_on_the_command_line(command):
    data = trial(100)
    data.pivot(index=["id", "arm"], columns="visit", values="score").add_prefix("s").to_csv("w.csv")
    run = command("fit", "w.csv", FORMULA, "--wide", "score=s0,s1,s2,s3", "--model", "mmrm")
    assert run.stdout.strip() == pb.fit(FORMULA, data, model=pb.MMRM("id", "visit")).text()
