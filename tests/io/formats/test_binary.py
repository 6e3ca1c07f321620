from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, notice, real, table

INPUT = DATA / "input"


def test_text_in_a_typed_file_stays_text(tmp_path):
    data = cohort(60).assign(centre=["701", "702", "1003"] * 20)[["centre", "age"]]
    pyreadstat.write_xport(data, tmp_path / "d.xpt")
    pyreadstat.write_dta(data, tmp_path / "d.dta")
    data.to_parquet(tmp_path / "d.parquet")
    for file in tmp_path.iterdir():
        assert pb.fit("age ~ centre", pb.read(file)).terms[1:] == ("centre[702]", "centre[1003]")
        assert pb.read(file, types={"centre": "continuous"})["centre"].sum() == 20 * 2406


def test_the_sites_of_a_real_sas_file():
    data = pb.read(real("adas.xpt")).drop_duplicates("USUBJID")
    assert len(pb.fit("AGE ~ SITEGR1", data).terms) == 11


def test_spss_nominal_measure():
    data = pb.read(INPUT / "spss-nominal-measure.sav")
    assert list(data["race"].cat.categories) == ["White", "Black", "Asian", "Other", "5"]
    assert len(pb.fit("y ~ site", data).terms) == 12


def test_labels_that_restate_a_quantity_stay_numbers():
    months = pb.read(INPUT / "spss-labelled-followup-months.sav")["fu"]
    assert set(months) == {1, 3, 6, 12, 24}


def test_a_label_that_means_no_answer_is_not_a_measurement():
    path = INPUT / "spss-labelled-refused-codes-not-declared.sav"
    data, raw = pb.read(path), pyreadstat.read_sav(path)[0]
    for name, codes in {"x": [0], "age": [98], "edu": [-5], "health": [6, 7]}.items():
        assert data[name].equals(raw[name].mask(raw[name].isin(codes)))
    fit = pb.fit("y ~ x", data)
    assert table(fit).loc["x", "estimate"] == approx(0.371, abs=5e-4)  # lm without the zeros
    assert notice(fit, "labelled_missing").columns == ("x",)
    assert "0 ('Not measured')" in notice(fit, "labelled_missing").fact
    assert pb.read(path, missing={"x": ["Not measured"]})["x"].equals(data["x"])
    assert pb.read(path, real={"age": 98})["age"].equals(raw["age"])


def test_nor_a_level_unless_it_is_an_answer(tmp_path):
    labels = {1: "Yes", 2: "No", 3: "Unknown primary", 7: "9. Refused", 8: "Not applicable"}
    data = pd.DataFrame({"q": [1.0, 2, 3, 7, 8] * 6})
    pyreadstat.write_dta(data, tmp_path / "d.dta", variable_value_labels={"q": labels})
    found = pb.read(tmp_path / "d.dta")["q"]
    assert list(found.cat.categories) == ["Yes", "No", "Unknown primary", "Not applicable"]
    assert found.count() == 24


def test_a_sas_catalogue_gives_the_labels(tmp_path, monkeypatch):
    """No library writes a catalogue, so its reader is replaced."""
    formats = {"SEXF": {1.0: "Male", 2.0: "Female", 9.0: "Refused"}}
    meta = SimpleNamespace(value_labels=formats)
    data = pd.DataFrame({"sex": [1.0, 2, 9, 2], "age": [1.0, 2, 1, 2]})
    pyreadstat.write_xport(data, tmp_path / "d.xpt", variable_format={"sex": "SEXF"})
    (tmp_path / "f.sas7bcat").write_text("damaged")
    with pytest.raises(pb.PybridgeError, match=r"catalogue 'f\.sas7bcat' cannot be read"):
        pb.read(tmp_path / "d.xpt", catalog=tmp_path / "f.sas7bcat")
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, meta))
    found = pb.read(tmp_path / "d.xpt", catalog=tmp_path / "f.sas7bcat")
    assert found["sex"].dropna().tolist() == ["Male", "Female", "Female"]
    assert found["age"].equals(data["age"])


def test_spss_portable(tmp_path):
    data = cohort(30)[["age", "sbp"]].rename(columns=str.upper)
    pyreadstat.write_por(data, tmp_path / "d.por")
    assert pb.read(tmp_path / "d.por").to_numpy() == approx(data.to_numpy(), nan_ok=True)
