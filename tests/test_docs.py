"""The manual's `console` and `python` examples run as written."""

import re
import shlex
from pathlib import Path

import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.cli import cli
from pybridge.formula.functions import FUNCTIONS, LEARNERS, SUMMARIES
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(console|python)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples(page, command):
    pb.demo_cohort().to_csv("icu.csv", index=False)
    trial().drop(columns="high").to_csv("trial.csv", index=False)
    scope = {"__name__": "example"}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, scope)
        for line in re.findall(r"^\$ pybridge (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert command(*shlex.split(line)).stdout


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_every_function_and_command():
    listed = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/reference.md").read_text()))
    assert {*pb.__all__, *cli.commands} - listed == {"__version__"}


def test_the_example_plan_runs(command):
    pb.demo_cohort().to_csv("icu.csv", index=False)
    plan = re.search(r"```toml\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.DOTALL)
    Path("plan.toml").write_text(plan[1])
    assert (
        "Multiple imputation" in command("analyze", "--plan", "plan.toml", "--bootstrap", 0).stdout
    )


def test_every_formula_function_is_listed():
    assert {*FUNCTIONS, *LEARNERS, *SUMMARIES} <= set(
        re.findall(r"[\w.]+", (ROOT / "docs/models.md").read_text())
    )
