"""No report, JSON or table shows text that could identify a subject."""

import json

import numpy as np
import pytest

import pybridge as pb
from pybridge.reporting.building import build
from pybridge.reporting.page import render
from tests.support import DATA, cohort

QUICK = {"m": 2, "iterations": 2, "seed": 1, "workers": 1}


def shown(result):
    page = render(build(result))
    return "".join([page, json.dumps(result.to_dict()), repr(result), result.tidy().to_csv()])


def with_rare_levels():
    """The rare level predicts the outcome, so that a selection takes it."""
    data = cohort(150)[["age", "sbp", "site"]].assign(remark="none", status="well")
    data.loc[data.dropna().index[:3], ["site", "sbp"]] = "Zzward", 190.5
    data.loc[:1, "status"] = ["Zzsmith called", "zzsmith  called"]
    data.loc[5:6, "remark"] = "Zzjones"
    return data


@pytest.mark.parametrize(
    "call",
    [
        pb.patterns,
        pb.mcar_test,
        pb.em,
        pb.codebook,
        lambda data: pb.impute(data, **QUICK),
        lambda data: pb.fit("sbp ~ age", pb.impute(data, **QUICK)),
        lambda data: pb.analyze(data, "sbp", bootstrap=2, external=data, **QUICK),
    ],
    ids=range(7),
)
def test_a_rare_level_is_not_named_unasked(call):
    assert "zz" not in shown(call(with_rare_levels())).lower().replace("fuzz", "")


def test_but_it_is_in_the_users_model_and_in_the_data(tmp_path):
    data = with_rare_levels()
    imputed = pb.impute(data, **QUICK)
    assert "site[Zzward]" in pb.fit("sbp ~ site", imputed).terms
    study = pb.analyze(data, "sbp", bootstrap=0, **QUICK)
    assert "site[(rare level 1)]" in study.final.fit.terms
    assert study.final.fit.predict(data)["estimate"].count() == len(data[["age", "site"]].dropna())
    study.imputations.save(tmp_path / "i.pbi")
    assert "Zzward" in set(pb.load(tmp_path / "i.pbi").complete(0)["site"])
    kept = pb.analyze(data, "sbp", keep=["site"], bootstrap=0, **QUICK)
    assert "site[Zzward]" in kept.final.fit.terms


@pytest.mark.parametrize("column", ["name", "v1"])
def test_names_in_long_data(column):
    data = pb.read(DATA / "input" / "long-30-patients-with-names.csv")
    data = data.loc[np.repeat(data.index, 2)].assign(visit=np.tile(range(8), 30))
    data = data.rename(columns={"name": column})
    for result in (pb.patterns(data), pb.impute(data, id="id", time="visit", **QUICK)):
        assert "Zzname" not in shown(result)
    assert "Zzname" not in shown(pb.patterns(data.drop(columns="id")))
    unnamed = data.rename(columns={"id": "who", "visit": "when"})
    assert "Zzname" not in shown(pb.impute(unnamed, id="who", time="when", **QUICK))


@pytest.mark.parametrize("column", ["comments", "v1"])
def test_comments_beside_a_usual_value(column, tmp_path):
    data = pb.read(DATA / "input" / "comments-column-with-usual-value.csv")
    data = data.rename(columns={"comments": column})
    study = pb.analyze(data, "y", bootstrap=0, **QUICK)
    assert column not in study.procedure.used
    pb.codebook(data).save(tmp_path / "book.toml")
    text = shown(study) + (tmp_path / "book.toml").read_text()
    assert not any(word in text for word in ("Zzperson", "Zzname", "MRN77", "1962-05"))


def test_a_later_fit_leaves_the_imputations_as_they_were():
    data = cohort(80).assign(sex=["Male", "male", "Female", "Female"] * 20)
    imputed = pb.impute(data, columns=["age", "sbp"], **QUICK)
    before = imputed.complete(0)
    pb.fit("sbp ~ sex", imputed)
    assert imputed.complete(0).equals(before)
    assert imputed.complete(0).attrs == before.attrs
