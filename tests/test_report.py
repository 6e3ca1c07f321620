import numpy as np
import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.study.demo import demo_study
from tests.support import case, cohort

HOSTILE = "<script>document.title='x'</script>$\\frac{$ {{7*7}}"


def hostile_study():
    data = cohort().rename(
        columns={"age": HOSTILE, "sbp": '"); q("', "bmi": "=cmd() " + "long " * 20}
    )
    data["site"] = data["site"].replace({"west": "<img src=//x.example onerror=alert(1)>"})
    return pb.analyze(data, '"); q("', keep=["site"], m=3, seed=1, bootstrap=0)


@pytest.mark.parametrize("width", [375, 1200])
@pytest.mark.parametrize("make", [demo_study, hostile_study])
def test_in_a_browser(browser, tmp_path, make, width):
    path = pb.report(make(), tmp_path / "report.html")
    page, problems, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert problems == [] and requests == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img").count() == 0
    assert page.locator("svg").count() == page.locator("svg[aria-label]").count() == 4
    assert (HOSTILE if make is hostile_study else "Synthetic") in page.inner_text("body")


def test_a_comparison_of_methods_in_a_browser(browser, tmp_path):
    comparison = pb.compare(
        "score ~ arm * visit", trial(), model=pb.GEE("id", "visit"), arm="arm", m=3, seed=1
    )
    page = browser.new_page(viewport={"width": 375, "height": 800})
    page.goto(pb.report(comparison, tmp_path / "report.html").as_uri())
    assert (
        page.evaluate("document.documentElement.scrollWidth") <= 375
        and page.locator("svg").count() == 2
    )
    assert all(approach.assumption in page.inner_text("body") for approach in comparison.approaches)


def test_the_study_report_tells_this_studys_story(tmp_path):
    study = demo_study(bootstrap=0)
    page = pb.report(study, tmp_path / "report.html").read_text()
    order = [
        "selected as predictors of ICU delirium",
        "Decision path",
        "Table 1",
        "Table 2",
        "Table 3",
    ]
    assert sorted(order, key=page.index) == order
    odds = np.exp(study.final.fit.coefficients["dementia_iqcode"])
    assert f"<td>{odds:.2f}</td>" in page and f"{study.mcar_test.statistic:.2f}" in page
    assert "the data are MAR" not in page and "optimistic" in page and "://" not in page


def test_no_identifier_reaches_a_report(tmp_path):
    data = case("id-date-and-free-text-columns")
    for result in (
        pb.analyze(data, "sbp", m=3, seed=1, bootstrap=0),
        pb.patterns(data),
        pb.impute(data, m=2, seed=1),
    ):
        page = pb.report(result, tmp_path / "report.html").read_text()
        assert not any(
            cell in page for name in ("patient", "seen_on", "note") for cell in data[name].dropna()
        )
