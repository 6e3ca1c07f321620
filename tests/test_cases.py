"""The awkward inputs of tests/stored/cases, against the independent values in its expected.json."""

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from tests.support import CASES, case, notice, noticed, table


def having(key):
    return [name.removesuffix(".csv") for name, expected in CASES.items() if key in expected]


def load(name):
    expected = CASES[f"{name}.csv"]
    roles = expected["roles"]
    formula = f"`{roles['outcome']}` ~ " + " + ".join(f"`{p}`" for p in roles["predictors"])
    return case(name, missing=roles.get("missing_codes")), formula, expected


def keyed(result):
    return table(result).rename(lambda term: term.replace("[", "_").replace("]", ""))


@pytest.mark.parametrize("name", having("little"))
def test_little(name):
    data, _, expected = load(name)
    test, little = pb.mcar_test(data), expected["little"]
    assert (test.statistic, test.p_value) == approx((little["statistic"], little["p"]), rel=1e-6)
    assert (test.df, test.patterns) == (little["df"], little["patterns"])


@pytest.mark.parametrize("name", having("isni"))
def test_isni(name):
    data, formula, expected = load(name)
    found = keyed(pb.isni(formula, data))
    for term, row in expected["isni"].items():
        assert list(found.loc[term, ["estimate", "std_error", "isni", "c"]]) == approx(
            list(row.values()), rel=1e-6
        )


@pytest.mark.parametrize("name", having("ml_slopes"))
def test_imputation_aims_at_the_maximum_likelihood_slopes(name):
    data, formula, expected = load(name)
    # The target is the normal model's. Matching, ours or mice's, cannot go beyond the donors.
    for method, errors in (("norm", 0.25), ("pmm", 1.0)):
        found = keyed(pb.fit(formula, pb.impute(data, m=100, method=method, seed=1)))
        for term, slope in expected["ml_slopes"].items():
            assert abs(found.loc[term, "estimate"] - slope) < errors * found.loc[term, "std_error"]


@pytest.mark.parametrize("name", having("roles"))
def test_the_whole_process_reports_or_refuses(name, tmp_path):
    data, _, expected = load(name)
    if name == "infinite-values":
        with pytest.raises(pb.PybridgeError, match=r"'chol' is infinite in data rows 1 and 4"):
            pb.analyze(data, "sbp", bootstrap=0)
        return
    if name == "long-unsorted-visits":
        with pytest.raises(pb.PybridgeError, match="'id' repeats: 240 rows belong to 60 subjects"):
            pb.analyze(data, expected["roles"]["outcome"], bootstrap=0)
        return
    study = pb.analyze(data, expected["roles"]["outcome"], m=5, seed=1, bootstrap=0)
    page = pb.report(study, tmp_path / "report.html").read_text()
    assert ">nan" not in page
    assert "Decision path" in page


@pytest.mark.parametrize(
    ("name", "code", "columns", "figure"),
    [
        ("duplicate-column-in-other-units", "exact_relation", ["chol_mgdl", "chol"], ""),
        ("constant-column", "not_modelled", ["site"], "constant"),
        ("all-missing-column", "not_modelled", ["ferritin"], "empty"),
        ("all-missing-rows", "empty_rows", [], "6 rows"),
        ("forty-incomplete-columns", "sparse_patterns", [], "only 1 or 2 rows"),
        ("rare-factor-level", "rare_levels", ["ward"], "'(rare level 1)' (2 rows)"),
        ("id-date-and-free-text-columns", "not_modelled", ["patient", "seen_on", "note"], ""),
        ("categories-named-none-and-na", "na_as_level", ["region"], ""),
        ("level-only-where-outcome-missing", "skip_pattern", ["sbp", "clinic"], "'remote'"),
    ],
)
def test_notices(name, code, columns, figure):
    found = noticed(pb.mcar_test(case(name)), code)
    assert [column for one in found for column in one.columns] == columns
    assert figure in found[0].fact


def test_what_is_set_aside_is_carried_through():
    data = case("id-date-and-free-text-columns")
    carried = ["patient", "seen_on", "note"]
    assert pb.impute(data, m=2, seed=1).complete(0)[carried].equals(data[carried])
    assert pb.impute(case("all-missing-column"), m=2, seed=1).complete(0)["ferritin"].isna().all()
    done = pb.impute(case("duplicate-column-in-other-units"), m=2, seed=1).complete(1)
    assert (done["chol_mgdl"] / done["chol"]).to_numpy() == approx(38.67)


def test_empty_rows_stay_aligned_and_change_no_estimate():
    imputed = [
        pb.impute(case(name), m=5, seed=1) for name in ("all-missing-rows", "ordinary-baseline")
    ]
    assert len(imputed[0].complete(0).dropna()) == 206
    with_rows, without = (pb.fit("sbp ~ age + bmi", each) for each in imputed)
    assert with_rows.n == 200
    assert with_rows.estimates == approx(without.estimates)


def test_sentinel_codes_stop_the_run():
    with pytest.raises(pb.PybridgeError, match=r"(?s)'sbp'.*999.*--missing.*--real.*'bmi'.*-99"):
        pb.mcar_test(case("numeric-sentinel-codes"))
    assert pb.patterns(case("numeric-sentinel-codes", real={"sbp": 999, "bmi": [-99]})).n == 200


def test_separation_is_named_and_penalised():
    data = case("perfect-separation")
    for result in (
        pb.fit("delirium ~ age + ventilated", data),
        pb.isni("delirium ~ age + ventilated", data),
    ):
        assert result.firth
        assert notice(result, "separation").columns == ("ventilated",)
        assert "Firth" in repr(result)
        assert 2 < table(result).loc["ventilated", "estimate"] < 8


@pytest.mark.parametrize("level", ["remote", "a_first"])
def test_a_level_with_no_observed_outcome_has_no_estimate(level):
    data = case("level-only-where-outcome-missing").replace({"clinic": {"remote": level}})
    for source in (data, pb.impute(data, m=5, seed=1)):
        for result in (pb.fit("sbp ~ age + clinic", source), pb.isni("sbp ~ age + clinic", source)):
            assert list(table(result).query("estimate != estimate").index) == [f"clinic[{level}]"]
            assert notice(result, "level_without_outcome").columns == ("clinic",)
            assert f"'{level}'" in notice(result, "level_without_outcome").fact


def test_more_columns_than_rows():
    data = case("more-columns-than-rows")
    with pytest.raises(pb.PybridgeError, match=r"15 rows .* 25 columns.*subset"):
        pb.mcar_test(data)
    imputed = pb.impute(data, m=3, seed=1)
    assert noticed(imputed, "reduced_model")
    assert imputed.complete(0).notna().all(axis=None)


def test_no_missing_data():
    data = case("no-missing-data")
    test = pb.mcar_test(data)
    assert (test.df, test.p_value) == (0, None)
    assert "nothing to test" in repr(test)
    assert (pb.isni("sbp ~ age", data).isni == 0).all()
    pooled, plain = (pb.fit("sbp ~ age + bmi", d).tidy() for d in (pb.impute(data, m=3), data))
    assert (pooled["fmi"] == 0).all()
    assert np.allclose(pooled[plain.columns[1:]], plain[plain.columns[1:]], rtol=1e-12)


@pytest.mark.parametrize("method", ["lrd", "pmm"])
def test_tied_donors_are_all_used_whatever_the_row_order(method):
    data = case("tied-predictions-sorted-file")
    imputed = pb.impute(data, m=200, method=method, seed=1)
    holes = data["score"].isna()
    for arm in (0, 1):
        drawn = imputed.cells["score"][:, data.loc[holes, "arm"] == arm]
        donors = data.loc[data["arm"] == arm, "score"].dropna()
        assert set(donors) <= set(drawn.ravel())
        assert drawn.mean() == approx(donors.mean(), abs=0.4)
        # A proper imputation also carries the uncertainty of the donors' mean.
        expected = donors.var() * (1 / len(donors) + 1 / drawn.shape[1])
        assert drawn.mean(axis=1).var() == approx(expected, rel=0.3)
