"""A fault planted on our side must make R differ, in the headline."""

from dataclasses import replace

import numpy as np
import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.comparison import baseline
from pybridge.formula import matrix as design
from pybridge.mnar import reference
from pybridge.mnar.delta import shifts
from pybridge.models import regression, sample
from pybridge.models.estimands import differences
from tests.support import checked, cohort, survival

TRIAL = trial(120).drop(columns="high")
VISITS = {"model": pb.MMRM("id", "visit"), "arm": "arm"}
FORMULA = "score ~ arm * factor(visit)"
WEIGHTED = survival().assign(w=np.random.default_rng(0).uniform(0.2, 9, 400))


def wrapped(patch, owner, name, change):
    """`change` gets the right answer, and the arguments."""
    right = getattr(owner, name)
    patch.setattr(owner, name, lambda *given: change(right(*given), *given))


def lose_a_column(patch):
    patch.setattr(design, "_contrasts", lambda f: [[True] * len(term) for term in f.terms])


def lose_a_row(patch):
    wrapped(patch, sample, "_defined", lambda rows, *_: rows & (np.arange(len(rows)) != 7))


def take_weights_for_counts(patch):
    patch.setattr(regression, "kind_of_weights", lambda *_: "frequency")


def average_over_those_who_stayed(patch):
    def stayers(values, subject, visit):
        return (np.flatnonzero(visit == j) for j in range(visit.max() + 1))

    patch.setattr(differences, "_rows_by_visit", stayers)


def shift_by_too_little(patch):
    wrapped(patch, shifts.Shift, "__call__", lambda cells, self, delta: cells - 0.02 * delta)


def ignore_the_reference(patch):
    wrapped(patch, reference.ReferenceImputer, "design", lambda _, self, method: self.own)


def carry_the_first_visit(patch):
    patch.setattr(baseline.Baseline, "values", lambda self, table: np.ones(table.rows))


PLANTED = {
    "design": (lose_a_column, lambda: pb.fit("sbp ~ site + age:site", cohort())),
    "rows": (lose_a_row, lambda: pb.fit("age ~ site", cohort(holes=False))),
    "variance": (
        take_weights_for_counts,
        lambda: pb.fit("Surv(time, status) ~ age", WEIGHTED, weights="w"),
    ),
    "variance of a glm": (
        take_weights_for_counts,
        lambda: pb.fit("status ~ age", WEIGHTED, weights="w"),
    ),
    "contrast": (
        average_over_those_who_stayed,
        lambda: pb.fit(f"{FORMULA} * age", TRIAL.dropna(), model=VISITS["model"]).differences(
            "arm"
        ),
    ),
    "delta shift": (
        shift_by_too_little,
        lambda: pb.sensitivity("sbp ~ age", cohort()[["sbp", "age"]], m=3, seed=1),
    ),
    "reference": (
        ignore_the_reference,
        lambda: pb.reference_based(FORMULA, TRIAL, **VISITS, reference="placebo", m=20, seed=1),
    ),
    "baseline": (
        carry_the_first_visit,
        lambda: pb.compare(FORMULA, TRIAL, model=pb.GEE("id", "visit"), baseline=0, m=2, seed=1),
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_differs(name, monkeypatch):
    plant, run = PLANTED[name]
    assert checked(run()).agrees
    plant(monkeypatch)
    check = checked(run())
    assert "differ" in set(check.tidy().query("headline")["verdict"])
    assert "R agrees" not in check.heading()


def test_a_wrong_tipping_point_differs():
    result = pb.sensitivity(FORMULA, TRIAL, **VISITS, delta={"score": {"drug": None}}, m=3, seed=1)
    (curve,) = result.curves
    assert np.isfinite(curve.tipping(0, result.terms[0]).significance)
    wrong = replace(result, curves=(replace(curve, points=1.05 * curve.points),))
    differing = checked(wrong).tidy().query("verdict == 'differ'")["quantity"]
    assert differing.str.contains("tipping point of placebo vs drug").any()


def test_wrong_imputations_of_long_data_differ():
    imputed = pb.impute(TRIAL, id="id", time="visit", m=10, seed=1)
    assert checked(imputed).agrees
    assert not checked(replace(imputed, cells={"score": imputed.cells["score"] + 3})).ok


def test_r_agrees_is_not_said_of_an_unchecked_headline(tmp_path):
    """R has no Firth's penalty for counts, but it checks the screens around that model."""
    data = cohort(holes=False)[["visits", "age", "site"]]
    data.loc[data["site"] == "east", "visits"] = 0
    study = pb.analyze(data, "visits", family="poisson", bootstrap=0, seed=1)
    check = checked(study)
    assert check.ok
    assert not check.agrees
    page = pb.report(study, tmp_path / "report.html", check=check).read_text(encoding="utf-8")
    assert "R agrees" not in page
    assert "were checked against R" not in page
    assert "Not checked: Complete cases, Firth" in page
