import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, noticed, table

INPUT = DATA / "input"


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        content = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "d.csv").write_bytes(content)
        return pb.read(tmp_path / "d.csv", **options)

    return run


def patients(n=40, seed=0):
    return cohort(n, seed)[["age", "bmi", "sbp", "died", "site"]].round(1)


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("closing-row-of-counts.xlsx", "column counts.*--footer 1", {"footer": 1}),
        ("units-row.xlsx", "second header row.*--header 1-2", {"header": [1, 2]}),
        ("two-header-rows-merged.xlsx", "header", {"header": [1, 2]}),
    ],
)
def test_rows_that_are_not_patients(name, cause, remedy):
    with pytest.raises(pb.PybridgeError, match=cause):
        pb.read(INPUT / name)
    fit = pb.fit("y ~ x", pb.read(INPUT / name, **remedy))
    assert table(fit).loc["x", "estimate"] == approx(0.446, abs=5e-4)  # lm on the 60 patients


def test_qualtrics_headers_are_skipped():
    data = pb.read(INPUT / "qualtrics-choice-text.csv")
    assert (len(data), data["Q1"][0]) == (60, "Agree")
    assert noticed(pb.patterns(data), "lines_skipped")


@pytest.mark.parametrize("statistic", ["count", "sum", "mean"])
@pytest.mark.parametrize("label", ["", "all"])
def test_a_closing_row_is_named_and_can_be_left_out(read, statistic, label):
    data = patients()
    last = data.drop(columns="site").agg([statistic, "std"]).round(2).assign(site=label)
    content = pd.concat([data, last]).to_csv(index=False)
    with pytest.raises(pb.PybridgeError, match=f"column {statistic}s.*--footer 2"):
        read(content)
    assert_frame_equal(read(content, footer=2), data)
    assert len(read(content, footer=0)) == 42


def test_no_patient_is_taken_for_a_closing_row(read):
    for seed in range(60):
        data = patients(12 + seed, seed).round(seed % 2).assign(falls=0)
        data.loc[[1, 3, 5, len(data) - 1], "falls"] = [1, 1, 1, 3]
        assert len(read(data.to_csv(index=False))) == len(data)


def test_a_footer_may_be_ragged(read):
    data = patients()
    content = data.to_csv(index=False) + "\nTotal,,,,\nSource: the registry\n"
    assert_frame_equal(read(content, footer=2), data)


def test_delimiter_and_header_overrule_the_guess(read):
    assert read("a:b\n1,5:2\n2,5:3\n", delimiter=":")["a"].tolist() == [1.5, 2.5]
    assert read("a^b\n1^2\n", delimiter="^").shape == (1, 2)
    assert list(read("Age,Pressure\nage,sbp\n61,120\n72,130\n", header=2)) == ["age", "sbp"]
    assert list(read("2019,2020\n1,2\n", header=1)) == ["2019", "2020"]
    for wrong in ({"header": 0}, {"header": 9}, {"delimiter": ";;"}, {"footer": -1}):
        with pytest.raises(pb.PybridgeError, match="|".join(wrong)):
            read("a,b\n1,2\n", **wrong)


def test_the_overrides_on_the_command_line(command):
    data = patients()
    names, *rows = data.to_csv(index=False, sep="\t").splitlines()
    with open("d.txt", "w") as file:
        file.write("\n".join([names, "years\tkg/m2\tmmHg\t\t", *rows, "Source: the registry"]))
    run = command("patterns", "d.txt", "--header", "1-2", "--footer", 1, "--delimiter", "tab")
    assert run.stdout.strip() == pb.patterns(data).text()


def test_labels_below_the_names_of_a_questionnaire(read):
    with pytest.raises(pb.PybridgeError, match="second header row"):
        read("q1,q2\nDo you smoke?,Your sex\n" + "Yes,F\nNo,M\n" * 10)
    assert len(read("id,crp,alb,sex\nA0,not done,not done,F\n" + "A1,2,3,F\n" * 10)) == 11


def test_joined_files_are_named(read):
    with pytest.raises(pb.PybridgeError, match="row 41 repeats the header"):
        read(2 * patients().to_csv(index=False))


def test_an_encoding_is_obeyed(read):
    text = "site,y\nКиїв,1\nЛьвів,2\nКиїв,3\n"
    assert read(text.encode("cp1251"), encoding="cp1251")["site"][0] == "Київ"
    assert list(read(text.encode("utf-8-sig"), encoding="utf-8")) == ["site", "y"]
    for wrong in ("cp-1215", "utf-8", "ascii"):
        with pytest.raises(pb.PybridgeError, match=f"encoding '{wrong}'"):
            read(text.encode("cp1251"), encoding=wrong)
