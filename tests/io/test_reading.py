import gzip
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import pybridge as pb
from tests.support import cohort, notice, real

CLEAN = "âge,sbp,ward\n61,120.5,Küche\n72,,east\n55,1131.25,\n80,140.0,east\n66,99.125,Küche\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RESAVINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1131", "1.131"),
    "quoted thousands": CLEAN.replace("1131.25", '"1,131.25"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "ICU cohort, 2024\n\n" + CLEAN,
    "padded title": "ICU cohort,,\n,,\n" + CLEAN + ",,\n,,\n",
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",east", ', "east"'),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "sas": CLEAN.replace("72,,", "72,.,"),
    "n/a": CLEAN.replace("72,,", "72,N/A,").replace("25,\n", "25,N/A\n"),
    "case": CLEAN.replace("80,140.0,east", "80,140.0,EAST "),
    "write.csv": (
        '"","âge","sbp","ward"\n"1",61,120.5,"Küche"\n"2",72,NA,"east"\n"3",55,1131.25,NA\n"4",80,140,"east"\n"5",66,99.125,"Küche"\n'
    ),
    "spaces as delimiters": (
        '"âge" "sbp" "ward"\n"1" 61 120.5 "Küche"\n"2" 72 NA "east"\n"3" 55 1131.25 NA\n"4" 80 '
        '140 "east"\n"5" 66 99.125 "Küche"\n'
    ),
    "write.table": (
        "âge\tsbp\tward\n1\t61\t120.5\tKüche\n2\t72\tNA\teast\n3\t55\t1131.25\tNA\n4\t80\t140\teast\n5\t66\t99.125\tKüche\n"
    ),
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return pb.read(tmp_path / name, **options)

    return run


@pytest.mark.parametrize("kind", RESAVINGS)
def test_a_resaved_file_reads_as_the_clean_one(read, kind):
    assert_frame_equal(read(RESAVINGS[kind]), pd.read_csv(io.StringIO(CLEAN)))


def test_gzip(read):
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), "data.csv.gz"), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "Duplicate column names: 'a'"),
        ("1.5,2\n3.5,4\n", "not column names"),
        (CLEAN + "Source: registry\n", "Line 7 has 1 cells"),
        (CLEAN + "Total,1490.875,\n", "summary row"),
        (CLEAN.replace(",east\n55", ',"east\n55'), "quote"),
        ('a,b\n"1,234",1\n"2,345",2\n', "decimal mark or a thousands separator"),
        ("a;b\n1.234;1\n2.345;2\n", "decimal mark or a thousands separator"),
        (CLEAN + "70,1,east\n404,1491.875,\n", "summary row, of column sums"),
        (CLEAN + "Source: the hospital registry,,\n", "ends with a note"),
        ("kg;gravity\n70,5;1.010\n80,5;1.011\n", "'1.010' in 'gravity'"),
        ('x,y\n1.5,1\n2.5,2\n"1,234",3\n', "'1,234' in 'x'"),
        ("x,region\n1,NA\n2,EU\n3,EU\n", "could be a level or a missing value"),
        (b"\x00\x01\x02PK", "not text"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(pb.PybridgeError, match=message):
        read(content)


@pytest.mark.parametrize(
    "ending", ["xlsx", "dta", "sav", "sas7bdat", "xpt", "parquet", "rds", "csv.gz"]
)
def test_a_damaged_file_is_refused(read, ending):
    with pytest.raises(pb.PybridgeError, match="cannot be read"):
        read(b"not really", f"data.{ending}")


def test_doubts_can_be_settled(read):
    assert read("a;b\n1.234;1\n2.345;2\n", decimal=",")["a"].tolist() == [1234, 2345]
    regions = "x,region\n1,NA\n2,EU\n3,EU\n"
    assert read(regions, real={"region": "NA"})["region"][0] == "NA"
    assert read(regions, missing={"region": "NA"})["region"].isna()[0]
    as_r_writes = '"x","region"\n1,"NA"\n2,NA\n3,"EU"\n4,"EU"\n'
    assert read(as_r_writes)["region"].fillna("-").tolist() == ["NA", "-", "EU", "EU"]


def test_words_that_only_look_alike_stay_apart(read):
    data = read("g,o2,zip\nAA,None,02139\nAa,Low,02139\naa,None,10001\nAA,Low,10001\n")
    assert data["g"].nunique() == 3
    assert data["o2"].notna().all()
    assert data["zip"][0] == "02139"


def test_repairs_are_noticed(read):
    found = pb.patterns(read(RESAVINGS["sas"].replace("140.0,east", "140.0,EAST")))
    assert "'.' (1 cell)" in notice(found, "words_as_missing").fact
    assert "1 cell" in notice(found, "levels_merged").fact


def test_a_stray_word_stops_only_a_run_that_uses_it(read):
    content = EUROPEAN.replace("140,0", "<0,01")
    with pytest.raises(pb.PybridgeError, match="'<0,01' in data row 4"):
        pb.patterns(read(content))
    assert pb.patterns(read(content), exclude="sbp").n == 5
    assert read(content, missing={"sbp": "<0,01"})["sbp"].sum() == 1350.875


def test_workbooks(tmp_path):
    clean, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Variable": ["sbp"], "Meaning": ["Systolic"]}).to_excel(
            book, sheet_name="Read me", index=False
        )
        clean.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "ICU cohort"
    with pytest.raises(pb.PybridgeError, match="more than one sheet: 'Read me' and 'Data'"):
        pb.read(path)
    assert_frame_equal(pb.read(path, sheet="Data"), clean)


def test_labels_and_declared_missing_values(tmp_path):
    data = pd.DataFrame({"pain": [3.0, 1, 2, 9, 1, 3], "sbp": [120.0, 999, 130, 140, 125, 122]})
    options = {
        "column_labels": {"sbp": "Systolic"},
        "variable_value_labels": {"pain": {1: "none", 2: "some", 3: "bad"}},
    }
    pyreadstat.write_sav(
        data, tmp_path / "d.sav", missing_ranges={"pain": [9], "sbp": [999]}, **options
    )
    special = data.astype(object).replace({9: "a", 999: "z"})
    pyreadstat.write_dta(
        special, tmp_path / "d.dta", missing_user_values={"pain": ["a"], "sbp": ["z"]}, **options
    )
    for name in ("d.sav", "d.dta"):
        found = pb.read(tmp_path / name)
        assert list(found["pain"].cat.categories) == ["none", "some", "bad"]
        assert found.isna().sum().tolist() == [1, 1]
        assert found["sbp"].sum() == 637
        assert pb.read(tmp_path / name, missing={"pain": 3})["pain"].count() == 3
        assert "Systolic" in pb.report(pb.patterns(found), tmp_path / "r.html").read_text()


def test_parquet_and_sas_transport(tmp_path):
    data = cohort(50)
    data.to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(pb.read(tmp_path / "d.parquet"), data)
    plain = data.drop(columns="grade")
    pyreadstat.write_xport(plain, tmp_path / "d.xpt")
    assert_frame_equal(pb.read(tmp_path / "d.xpt"), plain)


@pytest.mark.parametrize(
    "name",
    [
        "support_icu60.csv",
        "hers_nodm_visit4_only.csv",
        "hers_long_base_visit1_only_saved.csv",
        "antidepressant.csv",
        "chapter15_example.sas7bdat",
        "abm.dta",
        "electric.sav",
        "sos.csv",
        "qolef.csv",
    ],
)
def test_no_alarm_on_real_studies(name):
    assert pb.patterns(pb.read(real(name))).n >= 240


def test_real_stata_and_spss_files():
    meningitis, electric = pb.read(real("abm.dta")), pb.read(real("electric.sav"))
    assert list(meningitis["sex"].cat.categories) == ["male", "female"]
    assert electric["DAYOFWK"].count() == 110
    assert electric["DAYOFWK"].cat.categories[0] == "SUNDAY"


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "object", "category"])
def test_any_pandas_dtype(backend):
    data = cohort(200).assign(flag=lambda d: d["age"] > 62)
    if backend in ("object", "category"):
        other = data.astype(
            dict.fromkeys(
                ["site"] if backend == "category" else ["age", "bmi", "site", "flag", "died"],
                backend,
            )
        )
    else:
        other = data.convert_dtypes(dtype_backend=backend)
    expected, imputed = pb.impute(data, m=2, seed=1), pb.impute(other, m=2, seed=1)
    assert all(np.array_equal(imputed.cells[name], cells) for name, cells in expected.cells.items())
    assert imputed.complete(0).notna().all(axis=None)
    assert backend == "object" or imputed.complete(0).dtypes.equals(other.dtypes)


def test_cells_merged_over_rows_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.read_csv(io.StringIO(CLEAN)).to_excel(book, index=False)
        book.sheets["Sheet1"].merge_cells("C5:C6")
    with pytest.raises(pb.PybridgeError, match="merged downwards from row 5"):
        pb.read(tmp_path / "book.xlsx")
