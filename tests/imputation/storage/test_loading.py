import json
import zipfile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pybridge as pb
from tests.support import DATA, cohort


def awkward():
    data = cohort(60).assign(
        name=[f"P{i:03}" for i in range(60)],
        seen=pd.date_range("2020-01-01", periods=60, tz="UTC"),
        dose=pd.Categorical([5, 10, 20, None] * 15),
        band=lambda d: pd.qcut(d["age"], 3),
        visits=lambda d: d["visits"].astype("Int64"),
    )
    return pb.declare(
        data.set_axis(pd.Index(range(100, 160), name="row")), labels={"sbp": "Systolic"}
    )


def test_a_round_trip_loses_nothing(tmp_path):
    imputed = pb.impute(awkward(), m=3, seed=1)
    imputed.save(tmp_path / "saved.pbi")
    loaded = pb.load(tmp_path / "saved.pbi")
    assert loaded.to_dict() == imputed.to_dict()
    assert loaded.labels == {"sbp": "Systolic"}
    for ours, theirs in zip(imputed, loaded, strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)


def test_the_stored_example_of_version_1_opens_whole():
    loaded = pb.load(DATA / "version-1.pbi")
    expected = pd.read_csv(DATA / "version-1.csv")
    found = loaded.long().astype(
        {"seen": str, "grade": "str", "band": "str", "dose": float, "visits": float}
    )
    assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
    assert (loaded.m, loaded.seed, loaded.traces["bmi"].shape) == (2, 1, (2, 2, 3))
    assert loaded.plan.steps[0].method == "pmm"
    assert pb.fit("sbp ~ grade", loaded).n == 60


def test_the_stored_example_of_version_2_opens_whole():
    loaded = pb.load(DATA / "version-2.pbi")
    expected = pd.read_csv(DATA / "version-2.csv")
    assert_frame_equal(loaded.long(), expected, check_dtype=False, check_exact=True)
    assert (loaded.plan.respected, loaded.plan.model) == (("x:z",), None)
    assert pb.fit("y ~ x * z", loaded).m == 2


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "file.pbi"
    path.write_bytes((DATA / "version-1.pbi").read_bytes()[:2000])
    with pytest.raises(pb.PybridgeError, match="damaged"):
        pb.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "manifest.json", json.dumps({"format": "pybridge-imputations", "format_version": 5})
        )
    with pytest.raises(pb.PybridgeError, match="upgrade"):
        pb.load(path)


@pytest.mark.parametrize("name", ["version-3", "version-3-long"])
def test_the_stored_examples_of_version_3_open_whole(name):
    expected = pd.read_csv(DATA / f"{name}.csv")
    found = pb.load(DATA / f"{name}.pbi").long().astype(expected.dtypes)
    assert_frame_equal(found, expected, check_exact=True)


def test_what_version_3_said_in_words_becomes_fields():
    loaded = pb.load(DATA / "version-3.pbi")
    steps = {step.column: step for step in loaded.plan.steps}
    assert loaded.plan.survival == "Surv(time, status)"
    assert loaded.plan.terms == (("I(weight/height^2)",), ("crp", "age"))
    assert [name for name, step in steps.items() if step.compatible] == ["weight", "crp"]
    assert [name for name, step in steps.items() if step.restricted] == ["crp"]
    assert (steps["bmi"].parts, steps["twice"].parts) == (("weight", "height"), ("age",))
    fit = pb.fit("Surv(time, status) ~ bmi + age * crp + packs", loaded)
    assert [notice.code for notice in fit.notices] == ["skip_pattern"]
    long = pb.load(DATA / "version-3-long.pbi").plan
    assert (long.time, len(long.steps_of("score"))) == ("visit", 3)
