import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, table

INPUT = DATA / "input"


@pytest.mark.parametrize(
    ("name", "formula", "term", "figure", "expected"),
    [  # by mice::pool
        ("spss-stacked-imputations.csv", "y ~ bmi + age", "bmi", "std_error", 0.12108),
        ("imputations-without-the-original.csv", "y ~ bmi + age", "bmi", "estimate", 0.86885),
        ("column-centred-within-each-imputation.csv", "y ~ bmi_c", "bmi_c", "estimate", 0.89241),
    ],
)
def test_stacks_made_elsewhere_are_pooled(tmp_path, name, formula, term, figure, expected):
    pb.from_long(INPUT / name).save(tmp_path / "saved.pbi")
    for imputed in (pb.from_long(INPUT / name), pb.load(tmp_path / "saved.pbi")):
        assert table(pb.fit(formula, imputed)).loc[term, figure] == approx(expected, abs=1e-5)


def test_a_mids_cannot_hold_a_column_computed_afterwards(tmp_path):
    imputed = pb.from_long(INPUT / "column-centred-within-each-imputation.csv")
    with pytest.raises(pb.PybridgeError, match="cannot hold 'bmi_c'"):
        pb.write_mids(imputed, tmp_path / "imp.rds")


def test_a_stack_in_an_spss_file(command):
    stack = pd.read_csv(INPUT / "spss-stacked-imputations.csv")
    labels = {"Imputation_": {0: "Original data"}}
    measure = {"Imputation_": "nominal"}
    pyreadstat.write_sav(stack, "s.sav", variable_value_labels=labels, variable_measure=measure)
    assert "0.1211" in command("fit", "s.sav", "y ~ bmi + age").stdout
    assert "300 rows" in command("codebook", "s.sav", "-o", "book.toml").stdout
    assert "stacked" in command("mcar", "s.sav", "--codebook", "book.toml", code=1).stderr


@pytest.mark.parametrize("style", ["sas", "mlong", "computed outcome"])
def test_other_stacks_pool_as_the_imputations_did(style):
    imputed = pb.impute(cohort(80), m=3, iterations=2, seed=1)
    long, formula = imputed.long(), "sbp ~ bmi + site"
    expected = pb.fit(formula, imputed)
    if style == "sas":
        long = long[long[".imp"] > 0].drop(columns=".id").rename(columns={".imp": "_Imputation_"})
    elif style == "mlong":
        incomplete = np.tile(cohort(80).isna().any(axis=1), 4)
        long = long[(long[".imp"] == 0) | incomplete]
        long = long.rename(columns={".imp": "_mi_m", ".id": "_mi_id"})
    else:
        long["later"], formula = long["sbp"].where(long[".imp"] > 0), "later ~ bmi + site"
    assert pb.fit(formula, pb.from_long(long)).covariance.to_numpy() == approx(
        expected.covariance.to_numpy()
    )


@pytest.mark.parametrize(
    ("name", "style"),
    [("long.csv", "mice"), ("long.csv", "stata"), ("long.dta", None), ("long.parquet", None)],
)
def test_the_long_form_pools_to_the_same_answer(tmp_path, name, style):
    imputed = pb.impute(cohort(), m=3, seed=1)
    imputed.export(tmp_path / name, style=style)
    back = pb.from_long(pb.read(tmp_path / name).sample(frac=1, random_state=1))
    assert np.allclose(
        *(pb.fit("sbp ~ bmi + site + grade", each).covariance for each in (imputed, back))
    )


def test_stata_gets_what_mi_import_flong_needs(tmp_path):
    pb.impute(cohort(50).rename(columns={"sbp": "BP (mmHg)"}), m=2, seed=1).export(
        tmp_path / "long.dta"
    )
    long = pd.read_stata(tmp_path / "long.dta", convert_categoricals=False)
    assert long.groupby("mi_m")["mi_id"].apply(list).to_dict() == {
        m: list(range(1, 51)) for m in range(3)
    }
    assert all(name.isidentifier() and long[name].dtype.kind in "if" for name in long)
    assert long.query("mi_m == 0")["site"].isna().any()
    assert long.query("mi_m > 0").notna().all(axis=None)


def test_a_long_table_that_is_not_imputations_is_refused():
    long = pb.impute(cohort(50), m=2, seed=1).long()
    for broken, message in [
        (long[long[".imp"] == 0], "no imputation"),
        (long[:-1], "exactly once"),
        (long.sample(frac=1, random_state=1).drop(columns=".id"), "differ between"),
    ]:
        with pytest.raises(pb.PybridgeError, match=message):
            pb.from_long(broken)
