import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, cohort, notice, noticed

INPUT = DATA / "input"
QUICK = {"m": 2, "seed": 1, "workers": 1}


CALLS = {
    "fit": lambda data: pb.fit("score ~ age", data),
    "ipw": lambda data: pb.ipw("score ~ age", data),
    "isni": lambda data: pb.isni("score ~ age", data),
    "impute": lambda data: pb.impute(data, **QUICK),
    "em": pb.em,
    "mcar_test": pb.mcar_test,
    "mechanism": lambda data: pb.mechanism("score ~ age", data),
    "compare": lambda data: pb.compare("score ~ age", data, **QUICK),
    "sensitivity": lambda data: pb.sensitivity("score ~ age", data, delta=[0, 1], **QUICK),
    "selection_model": lambda data: pb.selection_model("score ~ age", data, gamma=[0]),
    "analyze": lambda data: pb.analyze(data, "score", bootstrap=0, **QUICK),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_analysis_refuses_repeated_subjects_and_stacks(name):
    trial = pb.demo_trial(subjects=40)
    with pytest.raises(pb.PybridgeError, match="'id' repeats"):
        CALLS[name](trial)
    stack = pd.concat(trial.drop(columns="id").assign(_Imputation_=k) for k in (1, 2))
    with pytest.raises(pb.PybridgeError, match="stacked imputations, numbered by '_Imputation_'"):
        CALLS[name](stack)
    with pytest.raises(pb.PybridgeError, match="stacked imputations"):
        CALLS[name](pb.declare(stack, independent=True))
    assert not noticed(CALLS[name](pb.declare(trial, independent=True)), "rows_not_independent")


@pytest.mark.parametrize("name", ["PatientID", "subject", "USUBJID", "mouse_id", "Chick"])
def test_subjects_are_known_by_name_or_by_coming_once_to_each_visit(name):
    trial = pb.demo_trial(subjects=60).rename(columns={"id": name}).assign(visit_id=range(240))
    with pytest.raises(pb.PybridgeError, match=f"'{name}' repeats"):
        pb.fit("score ~ age", trial)


def test_sites_and_families_are_not_subjects():
    data = cohort(200).assign(
        site_id=np.arange(200) % 20, visit=np.arange(200) // 70, imp=[0, 1] * 100
    )
    assert notice(pb.fit("sbp ~ age", data), "rows_not_independent").columns == ("site_id",)
    families = data.assign(patient_id=range(200), family_id=np.arange(200) // 2)
    assert pb.fit("sbp ~ age", families).n == data["sbp"].count()


def test_redcap_instruments():
    data = pb.read(INPUT / "redcap-repeated-instrument.csv")
    with pytest.raises(pb.PybridgeError, match=r"'record_id' repeats.*instruments"):
        pb.impute(data, **QUICK)
    once = data[data["redcap_repeat_instrument"].isna()]
    assert pb.fit("y ~ x", data).estimates == approx(pb.fit("y ~ x", once).estimates)


def test_independence_is_declared_once_and_kept(command):
    pb.demo_trial(subjects=40).to_csv("t.csv", index=False)
    assert "--independent" in command("impute", "t.csv", code=1).stderr
    command("impute", "t.csv", "--m", 2, "--independent", "-o", "i.pbi", "-o", "long.csv")
    for saved in ("i.pbi", "long.csv"):
        assert "2 imputations" in command("fit", saved, "score ~ age").stdout
    command("impute", "t.csv", "--m", 2, "--id", "id", "--time", "visit", "-o", "i.pbi")
    assert "'id' repeats" in command("fit", "i.pbi", "score ~ age", code=1).stderr
    command("fit", "i.pbi", "score ~ age", "--independent")


def visits_in_two_centres():
    rng = np.random.default_rng(3)
    people = pd.DataFrame({"center": np.repeat([1, 2], [30, 12]), "age": rng.integers(20, 80, 42)})
    people["id"] = people.groupby("center").cumcount() + 1
    rows = people.loc[people.index.repeat(3)].reset_index(drop=True)
    return rows.assign(score=rng.normal(size=len(rows)))


def test_patients_known_by_name_alone_are_not_independent():
    data = visits_in_two_centres()
    named = data[["age", "score"]].assign(patient_name=[f"Name {j // 3}" for j in data.index])
    with pytest.raises(pb.PybridgeError, match="126 rows belong to 42 subjects"):
        pb.fit("score ~ age", named)


def test_ids_that_restart_in_each_centre_are_refused():
    data = visits_in_two_centres()
    with pytest.raises(pb.PybridgeError, match="Make one id from 'center' and 'id'"):
        pb.fit("score ~ age", data, model=pb.GEE("id"))
    moved = data.assign(id=data.index // 3, center=data.index % 3 // 2)
    assert pb.fit("score ~ age", moved, model=pb.GEE("id")).n == 126
