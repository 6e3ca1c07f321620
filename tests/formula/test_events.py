from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort, notice

FORMULA = "Surv(time, status) ~ x"
COHORT = cohort(holes=False).assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)


def worded_survival(event, censored):
    rng = np.random.default_rng(5)
    x = rng.normal(size=300)
    death, end = rng.exponential(np.exp(-x)), rng.exponential(size=300)
    status = pd.Categorical(np.where(death < end, event, censored), [event, censored])
    holes = np.where(rng.random(300) < 0.2, np.nan, x)
    return pd.DataFrame({"time": np.minimum(death, end), "status": status, "x": holes})


@pytest.mark.parametrize(
    "words", [("Dead", "Alive"), ("Yes", "No"), ("died", "survived"), ("relapse", "relapse-free")]
)
def test_censoring_is_never_the_event_unasked(words):
    data = worded_survival(*words)
    for call in (lambda: pb.fit(FORMULA, data), lambda: pb.impute(data, formula=FORMULA)):
        with pytest.raises(pb.PybridgeError, match=f'--event "{words[0]}"'):
            call()
    assert pb.fit(FORMULA, data, event=words[0]).combined.estimate[0] == approx(1, abs=0.3)


def test_a_fit_takes_the_event_that_the_imputations_were_made_for(tmp_path):
    made = pb.impute(worded_survival("A", "B"), formula=FORMULA, event="A", m=3, seed=1)
    made.save(tmp_path / "made.pbi")
    fit = pb.fit(FORMULA, pb.load(tmp_path / "made.pbi"))
    assert fit.combined.estimate == approx(pb.fit(FORMULA, made, event="A").combined.estimate)
    pb.report(fit, tmp_path / "fit.html")
    first_screen = (tmp_path / "fit.html").read_text().split("</dl>")[0]
    assert "The event is status" in first_screen


def test_the_report_takes_the_event_from_the_result_and_not_its_notices(tmp_path):
    data = worded_survival("A", "B")
    holes = data.assign(status=data["status"].mask(data.index % 9 == 0))
    fit = pb.fit("status ~ time", holes, event="A")
    results = [
        fit,
        fit.effects("time"),
        fit.checks(),
        pb.isni("status ~ time", holes, event="A"),
        pb.analyze(holes, "status", event="A", m=2, seed=1, bootstrap=0),
        pb.sensitivity("status ~ time", holes, event="A", m=2, seed=1),
        pb.compare("status ~ time", holes, event="A", m=2, seed=1),
        pb.simulate("status ~ x + time", data.dropna(), event="A", replicates=2, m=2, seed=1),
    ]
    for result in results:
        page = pb.report(replace(result, notices=()), tmp_path / "r.html").read_text("utf-8")
        assert "The event is status = 'A', against 'B'." in unescape(page.split("</dl>")[0])
    page = pb.report(pb.fit("x ~ time", data), tmp_path / "r.html").read_text("utf-8")
    assert "<dt>Event</dt>" not in page


def test_the_event_is_stated_and_can_be_chosen():
    data = COHORT.assign(state=np.where(COHORT["died"], "dead", "living"))
    default, chosen = pb.fit("state ~ age", data), pb.fit("state ~ age", data, event="dead")
    assert "state = 'living'" in notice(default, "event").fact
    assert chosen.estimates == approx(-default.estimates)
    assert chosen.estimates == approx(pb.fit("died ~ age", data).estimates)
