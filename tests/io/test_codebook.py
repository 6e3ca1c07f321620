"""The codebook: writing it, editing it, and giving it to every command."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import pybridge as pb
from pybridge.cli import cli
from pybridge.reporting.building import build
from pybridge.reporting.page import render
from tests.support import DATA, cohort, notice, real

DICTIONARY = """\
"Variable / Field Name","Form Name","Section Header","Field Type","Field Label",\
"Choices, Calculations, OR Slider Labels","Field Note",\
"Text Validation Type OR Show Slider Number","Identifier?"
study_no,entry,,text,Record,,,,
carer,entry,,text,Carer,,,,y
origin,entry,,radio,<b>Ethnic</b> group,"2, White | 1, Black, African | 3, Asian | 9, Refused",,,
falls,entry,,text,Falls,,,integer,
fell,entry,,calc,Any fall,"if([falls] > 1, 1, 0)",,,
drugs,entry,,checkbox,Drugs,"1, Aspirin | 2, Statin",,,
unexported,labs,,text,CRP,,,number,
"""


def survey():
    """Questions with 7 and 9 for no answer, as in NHANES."""
    random = np.random.default_rng(0)
    data = cohort(200)[["age", "sbp", "site"]]
    for number in range(12):
        data[f"q{number}"] = random.choice([1, 2, 7, 9], 200, p=[0.45, 0.45, 0.05, 0.05])
    return data


@pytest.fixture(autouse=True)
def files(command, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    survey().to_csv("d.csv", index=False)


def settle(command):
    command("codebook", "d.csv", "-o", "study.toml")
    book = Path("study.toml")
    book.write_text(book.read_text().replace("\nsuspect =", "\nmissing ="))


def test_a_stop_is_short_and_one_edit_settles_it(command):
    stop = command("mcar", "d.csv", code=1).stderr
    assert len(stop.splitlines()) <= 7
    assert len(stop.split()) < 160
    assert "pybridge codebook d.csv -o study.toml" in stop
    assert "12 doubts" in command("codebook", "d.csv", "-o", "study.toml").stdout
    assert command("mcar", "d.csv", "--codebook", "study.toml", code=1).stderr == stop
    settle(command)
    expected = pb.fit("q1 ~ q0 + site", survey().replace([7, 9], np.nan))
    run = command("fit", "d.csv", "q1 ~ q0 + site", "--codebook", "study.toml", "--json")
    assert json.loads(run.stdout)["family"] == "binomial"
    assert run.stdout.count(str(expected.estimates[0, 1])[:10])
    assert "--force" in command("codebook", "d.csv", "-o", "study.toml", code=1).stderr
    same = ["codebook", "d.csv", "--codebook", "study.toml", "--force", "-o"]
    assert "input file" in command(*same, "study.toml", code=1).stderr
    assert "no doubt" in command(*same, "again.toml").stdout


def test_codes_as_a_list_and_for_the_whole_file(command):
    survey().assign(id=range(200)).to_csv("e.csv", index=False)
    expected = survey().replace([7, 9], np.nan).assign(id=range(200))
    assert_frame_equal(pb.read("e.csv", missing=[7, 9]), expected)
    assert pb.read("e.csv", missing=[7, 9], real={"q0": 7})["q0"].max() == 7
    assert command("patterns", "e.csv", "--missing", "7,9").stdout.strip() == (
        pb.patterns(expected).text()
    )
    command("fit", "e.csv", "sbp ~ q0", "--missing", "q0=7,9")
    assert (
        "site[west]" not in command("fit", "e.csv", "sbp ~ site", "--missing", "site=west,x").stdout
    )


def test_every_command_that_reads_data_takes_it():
    flags = {name: {p.name for p in command.params} for name, command in cli.commands.items()}
    assert [name for name, has in flags.items() if "data" in has and "codebook" not in has] == []


def test_plans_and_second_files_take_it(command):
    settle(command)
    Path("out").mkdir()
    options = ["--outcome", "sbp", "--candidates", "age,q0", "--keep", "q0", "--m", 2]
    options += ["--bootstrap", 0, "--codebook", "study.toml", "--json", "--workers", 1]
    first = command("analyze", "d.csv", *options, "-o", "out/p.toml", "--predict", "d.csv", "p.csv")
    assert 'codebook = "../study.toml"' in Path("out/p.toml").read_text()
    assert command("analyze", "--plan", "out/p.toml", "--json").stdout == first.stdout
    assert pd.read_csv("p.csv")["predicted_estimate"].isna().equals(survey()["q0"] > 2)


@pytest.mark.parametrize("name", ["abm.dta", "electric.sav", "adas.xpt", "support_icu60.csv"])
def test_an_unedited_codebook_changes_nothing(name):
    pb.codebook(real(name)).save("book.toml")
    plain, booked = pb.read(real(name)), pb.read(real(name), codebook="book.toml")
    assert_frame_equal(booked.astype(object), plain.astype(object))
    for part in ("variables", "comparison"):
        assert_frame_equal(*(getattr(pb.patterns(data), part) for data in (plain, booked)))


def test_awkward_text_survives_the_file():
    name = 'a "b".c\n[d] # é'
    data = pd.DataFrame({name: ['x"\\', "y = 1\n# z"] * 10})
    data = pb.declare(data, labels={name: "line\nbreak"}, types={name: ["y = 1 # z", 'x"\\']})
    pb.codebook(data).save("book.toml")
    again = pb.declare(data.astype("str"), codebook="book.toml")
    assert_frame_equal(again, data)


def test_the_stored_example_of_version_1():
    data = pb.read("d.csv", codebook=DATA / "input" / "codebook-version-1.toml")
    fit = pb.fit("sbp ~ site + q0 + q1", data)
    assert fit.terms[1:] == ("site[east]", "site[north]", "q0[Yes]", "q1")
    assert data["q1"].max() == 7
    assert "'weight'" in notice(fit, "absent_columns").fact
    page = " ".join(re.sub("<[^>]*>", " ", render(build(fit))).split())
    assert "How the columns were read" in page
    assert "Smoker binary No, Yes 7" in page
    assert "site nominal west, east, north" in page
    assert "Missing in every column: 9" in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "upgrade"),
        ("[columns.age]\ntyp = 'nominal'", "Did you mean 'type'"),
        ("[columns.age]\ntype = 'nominl'", "Did you mean 'nominal'"),
        ("[columns.age]\nmissing = 9", "must be a list"),
        ("[columns.age]\nmissing = [[9]]", "must be a list"),
        ("columns = {age = 1}", "as a table"),
        ("[columns.site]\nlevels = ['east', 'West']", "lacks 'north' and 'west'"),
        ("[columns.other]\ntype = 'nominal'", "for other data"),
        ("header = 'two'", "row's number"),
        ("outcome = 'sbp'", "not a codebook"),
        ("missing = [NA]", "TOML"),
    ],
)
def test_a_faulty_codebook_is_refused(text, message):
    Path("book.toml").write_text(f"\ufeff{text}\n", newline="\r\n")
    with pytest.raises(pb.PybridgeError, match=message):
        pb.read("d.csv", codebook="book.toml")


def test_a_redcap_dictionary():
    Path("dictionary.csv").write_text(DICTIONARY, encoding="utf-8-sig")
    rows = np.arange(60)
    export = {"study_no": rows + 1, "carer": ["Ann", "Bo"] * 30, "origin": [1, 2, 3, 9] * 15}
    export |= {"falls": rows % 3 + 1, "fell": rows % 2, "drugs___2": rows % 2}
    pd.DataFrame(export | {"entry_complete": rows % 3}).to_csv("export.csv", index=False)
    data = pb.read("export.csv", codebook="dictionary.csv")
    found = pb.codebook(data).tidy().set_index("variable")
    assert found["type"].tolist() == [
        *("identifier", "text", "nominal", "continuous", "binary", "binary", "text")
    ]
    assert found.loc["origin", ["label", "levels", "missing"]].tolist() == [
        *("Ethnic group", "White, Black, African, Asian", 15)
    ]
    assert found.loc["drugs___2", "label"] == "Drugs: Statin"
    pb.codebook(data).save("book.toml")
    assert_frame_equal(pb.read("export.csv", codebook="book.toml"), data)
    with pytest.raises(pb.PybridgeError, match="not a REDCap data dictionary"):
        pb.read("export.csv", codebook="d.csv")


@pytest.mark.parametrize("ending", ["csv", "dta", "parquet"])
def test_an_export_gives_back_the_same_data(ending):
    data = cohort(60)[["bmi", "sbp", "grade"]].assign(
        stage=[30, 20, 10, 30] * 15,
        hiv=["+ve", "-ve", "-ve (weak)", None] * 15,
        centre=[12, 5, 7] * 20,
        seen=pd.date_range("2020-01-01", periods=60).date,
    )
    data["grade"] = data["grade"].astype("str")
    stages = {"stage": {10: "early", 20: "middle", 30: "advanced"}}
    labels = {"sbp": "Systolic"}
    pyreadstat.write_dta(data, "in.dta", column_labels=labels, variable_value_labels=stages)
    types = {"grade": ["severe", "moderate", "mild"], "centre": "nominal"}
    imputed = pb.impute(pb.read("in.dta", types=types), m=2, iterations=2, seed=1)
    imputed.export(f"out.{ending}")
    back = pb.from_long(f"out.{ending}")
    assert back.labels == labels
    assert_frame_equal(*(pb.codebook(each.complete(1)).tidy() for each in (back, imputed)))
    kinds = {"centre": float, "seen": "str", "hiv": "str"}
    assert_frame_equal(*(each.complete(1).astype(kinds) for each in (back, imputed)), rtol=1e-15)
    if ending == "dta":
        assert set(pyreadstat.read_dta("out.dta")[0]["stage"]) == {10, 20, 30}
    if ending == "csv":
        assert {"+ve", "-ve"} < set(pd.read_csv("out.csv")["hiv"])


def test_our_long_file_with_only_a_text_column_missing():
    imputed = pb.from_long(DATA / "input" / "own-long-export-with-only-a-text-column-missing.csv")
    assert list(imputed.cells) == ["stage"]
