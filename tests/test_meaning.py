"""What the file says wins; codes are not measurements; identifiers are not predictors."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, notice, noticed, real, table

INPUT = DATA / "input"
QUICK = {"m": 2, "iterations": 2, "seed": 1, "workers": 1}


def types(data):
    return pb.codebook(data).tidy().set_index("variable")["type"].to_dict()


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


@pytest.mark.filterwarnings("error")
def test_an_ordinary_rds_file():
    """Saved by R 4.5, with bit64, haven and survival."""
    data = pb.read(INPUT / "ordinary.rds")
    cells = {name: column.astype(object).fillna("-").tolist() for name, column in data.items()}
    assert cells["big"] == [9007199254740993, 2, "-", -4, 5, 6]
    assert cells["f"] == ["b", "a", "-", "a", "b", "b"]  # addNA
    assert cells["tag"] == ["No", "Yes", "-", "No", "-", "Yes"]
    assert cells["sp"] == [10, 20, "-", 30, "-", 10]
    assert cells["S.time"] == [5, 6, 7, 8, 9, 10]
    assert cells["S.status"] == [1, 0, 1, 1, 0, "-"]
    assert cells["M.2"] == [7, 8, 9, 10, 11, 12]
    assert cells["df.v"] == list("abcdef")
    assert cells["dd"] == [7, 14, 21, 28, 35, "-"]  # from weeks
    assert cells["lt"] == cells["tm"]
    assert str(cells["idt"][1])[:10] == "2020-01-02"
    assert pb.patterns(data).n == 6


def test_ids_keep_their_spelling(tmp_path):
    data = pb.read(INPUT / "ids-1.1-and-1.10.csv")
    fit = pb.fit("y ~ arm * week", data, model=pb.Mixed("id"))
    assert fit.coefficients.iloc[1] == approx(-0.93551, abs=1e-4)  # lmer, with text ids
    data.rename(columns={"id": "who"}).to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(pb.PybridgeError, match=r"both 1\.1 and 1\.10.*who=identifier"):
        pb.fit("y ~ week", pb.read(tmp_path / "d.csv"), model=pb.Mixed("who"))


@pytest.mark.parametrize("name", ["hospno", "v1"])
def test_a_hospital_number_is_not_a_candidate(name):
    data = pb.read(INPUT / "numeric-id-named-hospno.csv").rename(columns={"hospno": name})
    study = pb.analyze(data, "y", bootstrap=0, **QUICK)
    assert notice(study, "not_modelled").columns == (name,)
    assert types(data)[name] == "identifier"


@pytest.mark.parametrize("name", ["race", "v1"])
def test_codes_are_a_slope_only_in_a_formula(name):
    data = cohort(200, holes=False)[["age", "sbp"]].assign(**{name: np.arange(200) % 5 + 1})
    data["sbp"] += 20 * (data[name] == 3)
    study = pb.analyze(data, "sbp", bootstrap=0, **QUICK)
    explicit = pb.fit(f"sbp ~ age + factor({name})", data)
    assert sorted(study.final.fit.coefficients) == approx(sorted(explicit.coefficients))
    assert study.final.fit.predict(data).to_numpy() == approx(explicit.predict(data).to_numpy())
    assert pb.fit(f"sbp ~ {name}", data).terms[1:] == (name,)
    assert notice(study, "read_as_categories").columns == (name,)
    assert notice(pb.impute(data, **QUICK), "read_as_categories").columns == (name,)
    declared = pb.declare(data, types={name: "continuous"})
    assert not noticed(pb.impute(declared, **QUICK), "read_as_categories", "could_be_codes")


def test_a_name_alone_makes_no_category_or_identifier():
    random = np.random.default_rng(0)
    measures = {
        "age_at_diagnosis": random.integers(30, 80, 600),
        "years_school": random.integers(8, 17, 600),
        "hospital": random.poisson(12, 600),
        "LV_ID": random.normal(4.8, 0.5, 600).round(1).astype(str),
    }
    others = {"has_phone": ["yes", "no"] * 300, "_1_age": random.normal(size=600)}
    found = types(pb.declare(pd.DataFrame(measures | others)))
    assert list(found.values()) == [*["continuous"] * 4, "binary", "imputed"]


def coded(seed):
    """Values, and codes that stand apart from them."""
    random = np.random.default_rng(seed)
    flag, n = random.integers(0, 2, 300), 300
    yield flag + 1, [7, 9]
    yield flag, [-1]
    yield flag, [5]
    yield random.normal(27, 4, n).round(1), [0]
    yield random.normal(72, 12, n).round(), [0]
    yield random.normal(27, 4, n), [-5]
    yield random.normal(27, 4, n), [555, 666]
    yield random.integers(0, 4, n), [666]
    yield random.integers(0, 11, n), [-1]
    yield random.integers(1, 6, n), [-2, -1]
    yield random.integers(1, 5, n), [44]
    yield random.integers(1, 6, n), [7, 9]
    yield random.integers(0, 16, n), [55, 66, 77, 99]
    yield random.integers(18, 90, 5 * n), [99]
    yield random.normal(130, 15, n).round(), [0, 1000]


def honest(seed):
    random, n = np.random.default_rng(seed), 300
    some = random.random(n) < 0.6
    yield some * random.lognormal(2.5, 1, n).round(1)  # pack-years
    yield some * random.choice(
        [5, 10, 15, 20, 30, 40, 60], n, p=[0.2, 0.2, 0.2, 0.2, 0.1, 0.07, 0.03]
    )
    yield random.choice([0, 54, 81], n)  # doses
    yield random.choice([1, 10, 100, 1000], n)
    yield random.choice([0, 1, 3, 6, 12, 24], n)
    yield 2.0 ** random.binomial(8, 0.3, n)  # titres
    yield np.minimum(random.exponential(900, n).round(), 1826)  # follow-up
    yield random.normal(4, 2.5, n).round()  # a change
    yield random.negative_binomial(1, 0.2, n)
    yield random.choice(range(0, 101, 10), n)


@pytest.mark.parametrize("seed", range(10))
def test_values_that_stand_apart_again_and_again_are_suspected(seed):
    for values, codes in coded(seed):
        data = pd.DataFrame({"v": np.append(values, np.repeat(codes, 12))})
        assert pb.codebook(data).entries["v"].suspect == list(map(str, codes))
    for values in honest(seed):
        assert pb.patterns(pd.DataFrame({"v": values})).n == 300


@pytest.mark.parametrize(
    ("name", "formula", "words"),
    [
        ("yes-no-with-7-and-9.csv", "y ~ smoker", "'smoker' has 7 and 9 in 12 cells"),
        ("zero-means-not-measured.csv", "Outcome ~ BMI", "'BMI' has 0 in 20 cells"),
    ],
)
def test_the_stop_names_the_values(name, formula, words):
    with pytest.raises(pb.PybridgeError, match=words):
        pb.fit(formula, pb.read(INPUT / name))


def test_one_patients_value_is_not_again_and_again():
    weight = np.append(np.linspace(60, 90, 39).round(), 250)
    visits = pd.DataFrame({"id": np.repeat(range(40), 6), "weight": np.repeat(weight, 6)})
    assert types(visits)["weight"] == "continuous"
    assert pb.patterns(visits).n == 240
