"""A real Dask scheduler and two workers, on loopback."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import pybridge as pb
from pybridge.parallel import open_workers
from tests.support import ROOT, cohort


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and the workers' processes."""
    dask, file = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", file]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    processes = [
        subprocess.Popen([dask, *role, *shared], cwd=ROOT, stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with Client(scheduler_file=str(file), timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


class Counted:
    sent = 0

    def __getstate__(self):
        Counted.sent += 1

    def __call__(self, item):
        time.sleep(0.01)
        return item * 2


def test_a_cluster_gives_the_local_results_though_a_worker_dies(cluster, command):
    address, workers = cluster
    with open_workers(1, address) as crew:
        double = Counted()
        assert [list(crew.map(double, range(20))) for _ in range(2)] == [list(range(0, 40, 2))] * 2
    assert Counted.sent == 1

    options = {"m": 30, "iterations": 12, "seed": 1}
    there, here = (pb.impute(cohort(), **options, scheduler=at).cells for at in (address, None))
    assert all(np.array_equal(there[name], here[name]) for name in here)

    line = ["simulate", "--replicates", 4, "--methods", "two_stage", "--seed", 1, "--json"]
    assert command(*line, "--scheduler", address).stdout == command(*line, "--workers", 1).stdout

    def kill_midway(task, done, total):
        if (task, done) == ("Bootstrap", 10):
            workers[0].kill()

    options = {"auxiliary": ["apache"], "bootstrap": 60, "seed": 1}
    there = pb.analyze(
        pb.demo_cohort(), "delirium", **options, scheduler=address, progress=kill_midway
    )
    assert workers[0].poll() is not None
    assert there.validation.failed == 0
    assert (
        there.to_dict() == pb.analyze(pb.demo_cohort(), "delirium", **options, workers=1).to_dict()
    )


def test_a_bad_address_is_refused():
    with pytest.raises(pb.PybridgeError, match="No Dask scheduler"):
        pb.impute(cohort(), scheduler="tcp://127.0.0.1:port")
