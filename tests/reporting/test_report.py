import hashlib
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.reporting import plots
from pybridge.reporting.building import build
from pybridge.reporting.document import Table
from pybridge.reporting.page import render
from pybridge.simulation.demo import demo_study
from tests.support import case, cohort, real

HOSTILE = "<script>document.title='x'</script>$\\frac{$ {{7*7}} {0}"
TRIAL, VISITS = "score ~ arm * factor(visit)", {"model": pb.MMRM("id", "visit"), "arm": "arm"}


def hostile_study():
    data = cohort().rename(
        columns={"age": HOSTILE, "sbp": '"); q("', "bmi": "=cmd() " + "long " * 20}
    )
    data["site"] = data["site"].replace({"west": "<img src=//x.example onerror=alert(1)>"})
    return pb.analyze(data, '"); q("', keep=["site"], m=3, seed=1, bootstrap=3, workers=1)


def wide_fit():
    random = np.random.default_rng(0)
    names = [
        f"Serum concentration of the marker numbered {j} at admission (mg/dL)" for j in range(60)
    ]
    data = pd.DataFrame(random.normal(size=(600, 60)), columns=names).mask(
        random.random((600, 60)) < 0.02
    )
    return pb.fit(
        "y ~ .", pb.impute(data.assign(y=random.normal(size=600)), m=2, iterations=2, seed=1)
    )


REPORTS = {
    "Synthetic": lambda: demo_study(bootstrap=5, workers=1),
    HOSTILE: hostile_study,
    "numbered 59": wide_fit,
    "Valid under MCAR": lambda: pb.compare(TRIAL, trial(), **VISITS, m=3, seed=1),
    "Jump to reference": lambda: pb.sensitivity(TRIAL, trial(), **VISITS, reference="placebo", m=3),
    "ISNI's tangent": lambda: pb.selection_model("died ~ age + site", cohort()),
    "true risk factors": lambda: pb.simulate(replicates=3, m=3, workers=1),
}
CLIPPED_TEXT = """[...document.querySelectorAll('svg text')].filter(text => {
  const [own, box] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
  return own.left < box.left - 4 || own.right > box.right + 4 || own.bottom > box.bottom + 4;
}).map(text => text.textContent)"""


def in_a_browser(browser, path, width):
    """The page's text, after asserting that it is quiet, self-contained and fits."""
    page, problems, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.resolve().as_uri())
    assert problems == [] and requests == [path.resolve().as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img").count() == 0 and page.evaluate(CLIPPED_TEXT) == []
    assert page.locator("svg").count() == page.locator("svg[aria-label]").count() > 0
    links = page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
    assert all(page.locator(link).count() == 1 for link in links)
    text = page.text_content("body")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 660, "height": 900})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 660
    return " ".join(text.split())


@pytest.mark.parametrize("words", REPORTS, ids=range(len(REPORTS)))
def test_in_a_browser(browser, tmp_path, words):
    path = pb.report(REPORTS[words](), tmp_path / "report.html")
    assert all(words in in_a_browser(browser, path, width) for width in (375, 1200))


@pytest.mark.parametrize(
    ("file", "line"),
    [
        (
            "support_icu60.csv",
            "analyze --outcome poor --exclude sno,hospdead --bootstrap 2 --workers 1",
        ),
        (
            "hers_long_base_visit1_only_saved.csv",
            "sensitivity sbp~nvisit+bmi --id pptid --time nvisit --model gee",
        ),
        (
            "antidepressant.csv",
            "sensitivity CHANGE~(BASVAL+THERAPY)*factor(VISIT) --id PATIENT --time VISIT --arm "
            "THERAPY --reference PLACEBO",
        ),
    ],
)
def test_each_real_study_goes_from_file_to_report_in_one_command(browser, command, file, line):
    name, *options = line.split()
    command(name, real(file), *options, "--m", 4, "-o", "r.html")
    text = in_a_browser(browser, Path("r.html"), 375)
    wanted = [
        *("Headline analysis", "Robustness", "Check against R", "Flow of participants"),
        *("Missing values by variable", "Complete against incomplete", "The imputation model"),
        *("R-hat", "imputed 4 times", "missing at random", "Delta adjustment of", "Rubin DB"),
        hashlib.sha256(real(file).read_bytes()).hexdigest(),
        f"pybridge {name} {file} ",
    ]
    assert [words for words in wanted if words not in text] == []
    assert re.search(r"--seed \d+", text) and str(real(file).parent) not in text


def test_the_study_report_tells_this_studys_story(tmp_path):
    study = demo_study(bootstrap=0)
    page = pb.report(study, tmp_path / "report.html").read_text()
    order = [
        "selected as predictors of ICU delirium",
        "not validated",
        "Table 1",
        "Contents",
        "Table 2",
    ]
    assert sorted(order, key=page.index) == order
    odds = np.exp(study.final.fit.coefficients["dementia_iqcode"])
    assert f"<td>{odds:.2f}</td>" in page and f"{study.mcar_test.statistic:.2f}" in page
    assert "the data are MAR" not in page and "optimistic" in page and "://" not in page
    paragraphs, references = page.split('class="paste"')[1].split("<h3>References")
    assert f"{odds:.2f} (95% CI" in paragraphs and f"seed {study.seed}" in paragraphs
    assert set(re.findall(r"\[(\d+)\]", paragraphs)) == set(re.findall(r"\[(\d+)\]", references))


def test_the_data_hash_follows_the_cells(tmp_path):
    def hashed(data):
        page = pb.report(pb.fit("sbp ~ age", data), tmp_path / "report.html").read_text()
        return re.search("[0-9a-f]{64}", page)[0]

    data = cohort()
    assert hashed(data) == hashed(data.copy()) != hashed(data.assign(age=data["age"].round(6)))


def test_exports_hold_the_reports_tables_and_figures(tmp_path):
    study = hostile_study()
    page, folder = (
        pb.report(study, tmp_path / "r.html").read_text(),
        pb.export(study, tmp_path / "out"),
    )
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    assert len(book.sheetnames) == len(list(folder.glob("*.csv"))) == page.count("<table")
    cells = [cell for sheet in book for row in sheet for cell in row if cell.value is not None]
    assert {cell.data_type for cell in cells} == {"s", "n"} and any(
        str(c.value).startswith("=cmd") for c in cells
    )
    assert book["Table 1"]["B3"].value == round(study.final.fit.coefficients.iloc[1], 2)
    assert not any(re.search('(^|,)"?=', path.read_text(), re.M) for path in folder.glob("*.csv"))
    for ending, opening in {"pdf": b"%PDF", "png": b"\x89PNG", "svg": b"<?xm"}.items():
        assert [p.read_bytes()[:4] for p in folder.glob(f"*.{ending}")] == [opening] * page.count(
            "<svg"
        )
    assert "Van Ness" in (folder / "text.txt").read_text()
    with pytest.raises(pb.PybridgeError, match="exists already"):
        pb.export(study, folder)


def test_plots_show_in_a_notebook_and_go_to_files(command):
    imputed = pb.impute(cohort(), m=2, seed=1)
    assert "<svg" in pb.plot(imputed, "traces")._repr_html_() and pb.plot(imputed).figure.axes
    with pytest.raises(pb.PybridgeError, match="traces"):
        pb.plot(imputed, "forest")
    cohort().to_csv("d.csv", index=False)
    command("fit", "d.csv", "died ~ age", "--checks", "-o", "f.pdf", "-o", "t.xlsx")
    assert Path("f.pdf").read_bytes().startswith(b"%PDF") and "Fit checks" in str(
        [s["A1"].value for s in openpyxl.load_workbook("t.xlsx")]
    )


def test_no_identifier_reaches_a_report(tmp_path):
    data = case("id-date-and-free-text-columns")
    for result in (
        pb.analyze(data, "sbp", m=3, seed=1, bootstrap=2, workers=1, external=data),
        pb.sensitivity("sbp ~ age", data, m=2),
        pb.patterns(data),
        pb.impute(data, m=2, seed=1),
    ):
        page = pb.report(result, tmp_path / "report.html").read_text() + str(result.to_dict())
        assert not any(
            cell in page for name in ("patient", "seen_on", "note") for cell in data[name].dropna()
        )


def test_a_cell_keeps_its_value_and_only_numbers_become_numbers(tmp_path):
    fit = pb.fit("sbp ~ age", cohort())
    cell = next(iter(build(fit).captions(Table))).rows[1][1]
    assert cell.value == fit.coefficients["age"]
    assert cell.text == f"{cell.value:.2f}"
    data = cohort()
    data.to_csv(tmp_path / "d.csv", index=False)
    book = pb.codebook(pb.read(tmp_path / "d.csv", labels={"age": "1,2"}))
    sheet = openpyxl.load_workbook(pb.export(book, tmp_path / "book.xlsx"))["Table 1"]
    rows = {row[0]: row for row in sheet.values}
    assert rows["age"][1] == "1,2"
    assert rows["bmi"][-1] == data["bmi"].isna().sum()


def test_only_the_figure_wanted_is_drawn(monkeypatch, tmp_path):
    imputed = pb.impute(cohort(), m=2, seed=1)
    drawn = []
    created = plots.Figure.__init__

    def create(figure, *args, **kwargs):
        drawn.append(figure)
        created(figure, *args, **kwargs)

    monkeypatch.setattr(plots.Figure, "__init__", create)
    pb.export(imputed, tmp_path / "tables.xlsx")
    plot = pb.plot(imputed, "traces")
    assert drawn == []
    assert [plot.figure] == drawn


def test_coefficients_are_worded_from_their_parts(tmp_path):
    data = cohort().rename(columns={"age": "a:b"})
    data["site"] = data["site"].replace({"west": "west [new]: 2"})
    data.to_csv(tmp_path / "d.csv", index=False)
    data = pb.read(tmp_path / "d.csv", labels={"a:b": "Age", "site": "Centre"})
    fit = pb.fit("sbp ~ `a:b` * site + factor(smoker)", data)
    tables = build(fit.including(fit.effects("site"))).captions(Table)
    terms = {row[0] for table in tables for row in table.rows}
    assert {"Age × Centre: west [new]: 2", "smoker: 1", "Centre: north vs east"} <= terms


def test_reference_based_differences_do_not_claim_mar():
    fit = pb.reference_based(TRIAL, trial(), **VISITS, reference="placebo", m=2, seed=1)
    first_screen = render(build(fit.differences("arm"))).split("</dl>")[0]
    assert "at once that of the reference arm" in first_screen
    assert "Values are missing at random" not in first_screen
