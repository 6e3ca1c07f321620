"""The worker and the installer, when things go wrong."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import pybridge as pb
from pybridge.errors import RError
from pybridge.rbridge import checking
from pybridge.rbridge.runtime import install
from pybridge.rbridge.runtime import location as runtime
from pybridge.rbridge.runtime.session import Session
from tests.support import cohort

pytestmark = pytest.mark.fresh_r


def test_a_perturbed_result_differs_with_exit_code_3(command, monkeypatch):
    cohort().to_csv("d.csv", index=False)
    arguments = ("fit", "d.csv", "died ~ age", "--check-r", "--json", "-o", "r.html")
    rows = json.loads(command(*arguments).stdout)["r_check"]
    assert {row["verdict"] for row in rows} == {"agree"}
    assert {
        "reference",
        "quantity",
        "native",
        "r",
        "tolerance",
    } <= set(rows[0])
    fit = pb.fit("died ~ age", pb.read("d.csv"))
    monkeypatch.setattr(
        "pybridge.models.fitting.fit",
        lambda *a, **k: replace(fit, estimates=fit.estimates * [1, 1 + 1e-5]),
    )
    rows = json.loads(command(*arguments, code=3).stdout)["r_check"]
    assert [row["quantity"] for row in rows if row["verdict"] == "differ"] == [
        "glm: estimate of age"
    ]
    assert "R DISAGREES" in Path("r.html").read_text()


def test_a_native_figure_that_is_not_a_number_differs():
    assert pb.check_r(replace(pb.mcar_test(cohort()), statistic=float("nan"))).counts["differ"] == 1


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "faults.R"
    path.write_text(
        "hang <- function() repeat {}\ncrash <- function() tools::pskill(Sys.getpid(), 9)\nfail "
        "<- function() stop('no')\npid <- function() list(pid = Sys.getpid())"
    )
    return path


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang", "stopped after 6 seconds"),
        ("crash", "stopped unexpectedly"),
        ("fail", "R failed.*no"),
    ],
)
def test_r_may_hang_crash_or_fail(script, fault, message):
    with Session(timeout=6) as session:
        first = int(session.call(script, "pid", {})["pid"][0])
        with pytest.raises(RError, match=message):
            session.call(script, fault, {})
        second = int(session.call(script, "pid", {})["pid"][0])
    assert not psutil.pid_exists(first)
    assert not psutil.pid_exists(second)


def test_a_busy_worker_dies_with_its_parent(script):
    code = (
        "import sys, pathlib; from pybridge.rbridge.runtime.session import Session\n"
        "with Session() as s:\n"
        "    print(int(s.call(p := pathlib.Path(sys.argv[1]), 'pid', {})['pid'][0]), "
        "flush=True); s.call(p, 'hang', {})"
    )
    with subprocess.Popen([sys.executable, "-c", code, script], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        time.sleep(0.5)
        parent.kill()
    _, alive = psutil.wait_procs([worker], timeout=10)
    assert not alive or worker.status() == psutil.STATUS_ZOMBIE


def test_ctrl_c_during_the_check_loses_no_native_result(command, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(checking, "_run", interrupt)
    cohort().to_csv("d.csv", index=False)
    before = set(psutil.Process().children())
    assert json.loads(
        command("mcar", "d.csv", "--check-r", "--json", "-o", "r.html", code=1).stdout
    )["df"]
    assert "chi-square" in Path("r.html").read_text()
    assert set(psutil.Process().children()) <= before


def test_the_users_own_r_is_preferred(monkeypatch, command):
    """The private installation plays the part of a Python with rpy2 and an R on PATH."""
    stand_in = runtime.find_runtime()
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYBRIDGE_R", raising=False)
    monkeypatch.setenv("PYBRIDGE_HOME", "nowhere")
    monkeypatch.setattr(runtime, "find_spec", lambda name: True)
    monkeypatch.setattr(sys, "executable", str(stand_in.python))
    assert "your own R" in command("r", "status").stdout
    assert pb.check_r(pb.mcar_test(cohort())).ok


def test_an_interrupted_then_doubled_installation_recovers(tmp_path, monkeypatch):
    monkeypatch.setenv("PYBRIDGE_HOME", str(tmp_path))
    monkeypatch.setenv("PYBRIDGE_R", "private")
    monkeypatch.setenv("PYBRIDGE_CRAN", (tmp_path / "no-mirror").as_uri())
    command = [sys.executable, "-m", "pybridge", "r", "install"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not (runtime.prefix() / "bin").exists():
            time.sleep(0.02)
        first.kill()
    with pytest.raises(RError, match="not available"):
        runtime.find_runtime()
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    messages = "".join(process.communicate()[1] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert messages.count("R is installed.") == 1
    assert "isni package is not installed" in messages
    assert pb.check_r(pb.mcar_test(cohort())).ok


def test_a_package_that_the_platform_lacks_does_not_stop_the_others():
    wanted = ["r-no-such-package-anywhere", "r-mice"]
    records, lacking = asyncio.run(install.solve_available(["r-base 4.5.*"], wanted))
    assert lacking == wanted[:1]
    assert "r-mice" in {record.name.normalized for record in records}


def test_r_works_with_rpy2_from_pypi(monkeypatch, tmp_path):
    solve = install.solve_available

    async def without_rpy2(needed, wanted):
        records, lacking = await solve(needed, [spec for spec in wanted if spec != "rpy2"])
        return records, [*lacking, "rpy2"]

    monkeypatch.setattr(install, "solve_available", without_rpy2)
    monkeypatch.setenv("PYBRIDGE_HOME", str(tmp_path))
    monkeypatch.setenv("PYBRIDGE_R", "private")
    monkeypatch.setenv("PIP_USER", "1")
    monkeypatch.setenv("PIP_REQUIRE_VIRTUALENV", "1")
    try:
        install._install_r(print)
        assert pb.check_r(pb.mcar_test(cohort())).agrees
    finally:
        shutil.rmtree(runtime.prefix(), ignore_errors=True)


def test_rpy2_comes_from_pypi_where_conda_forge_has_none(monkeypatch, tmp_path):
    async def download():
        runtime.prefix().mkdir()
        return ["rpy2", "r-mmrm"]

    ran, messages = [], []
    monkeypatch.setenv("PYBRIDGE_HOME", str(tmp_path))
    monkeypatch.setattr(install, "_download", download)
    monkeypatch.setattr(install, "_starts", lambda: bool(ran))
    monkeypatch.setattr(install, "_rpy2_from_pypi", lambda: ran.append(True))
    install._install_r(messages.append)
    assert runtime.receipt().exists()
    assert messages[-1].startswith("conda-forge lacks r-mmrm for this platform")
