"""Results do not depend on where the refits run, nor on a worker's death; and one failure loses nothing else."""

import json
import os
import subprocess
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from audited import binary, only
from threadpoolctl import threadpool_info, threadpool_limits

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.jobs.parallel import core_count, run_jobs

NETWORK = binary("P 0/40, A 6/40", "P 9/80, A 15/80", "P 7/60, B 12/60", "A 14/70, B 11/70", "P 8/50, A 13/50, B 9/50")


@pytest.fixture(scope="module")
def fit():
    return pa.fit(NETWORK, pa.Model(effects="common"), draws=500)


@pytest.fixture(scope="module")
def threaded(fit):
    return pa.audit(fit).to_dict()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster:
        yield cluster


class Meddling(Executor):
    """Passes jobs on, but gives the one at `position` to `meddle` first."""

    def __init__(self, inner, position, meddle):
        self.inner, self.left, self.meddle = inner, position, meddle

    def submit(self, job):
        self.left -= 1
        return self.inner.submit(self.meddle(job) if self.left == 0 else job)


def test_one_thread_gives_the_same_audit(fit, threaded):
    with ThreadPoolExecutor(1) as executor:
        assert pa.audit(fit, executor=executor).to_dict() == threaded


def test_a_cluster_gives_the_same_audit_though_a_worker_dies(fit, threaded, cluster, tmp_path):
    def dying_once(job, mark=tmp_path / "died"):
        def run():
            import os

            if not mark.exists():
                mark.touch()
                os._exit(1)
            return job()

        return run

    with cluster.get_client() as client:
        executor = Meddling(client.get_executor(pure=False), 7, dying_once)
        assert pa.audit(fit, executor=executor).to_dict() == threaded
    assert (tmp_path / "died").exists()


def test_a_failed_refit_is_reported_and_the_others_stand(fit, threaded, cluster):
    def failing(job):
        return partial(divmod, 1, 0)

    with cluster.get_client() as client:
        audit = pa.audit(fit, executor=Meddling(client.get_executor(pure=False), 2, failing))
        swept = pa.sweep(fit, zero_correction=[0, 1, 2], executor=Meddling(client.get_executor(pure=False), 2, failing))
    assert "K = 1 (ZeroDivisionError" in only(audit.findings, "sampling.refits_failed", "caution").message
    assert audit.to_dict()["correction"] == [row for row in threaded["correction"] if row["variant"] != "K = 1"]
    assert audit.to_dict()["prior"] == threaded["prior"]
    assert list(swept.cells["status"]) == ["fitted", "failed", "fitted"]


def test_a_batch_on_a_cluster_gives_the_same_draws(fit, cluster):
    with cluster.get_client() as client:
        batch = pa.fit_many({"one": NETWORK}, fit.model, draws=500, executor=client.get_executor(pure=False))
    assert np.array_equal(batch["one"].values, fit.values)


@pytest.mark.parametrize("words", [["sweep", "--vary", "effects=common,random"], ["audit"]])
def test_the_scheduler_flag_gives_the_same_output(cluster, capsys, words):
    command = [*words, str(FOLDER / "smoking.toml"), "--draws", "500", "--json"]
    assert main(command) == 0
    expected = json.loads(capsys.readouterr().out)
    before = cluster.scheduler.n_tasks
    assert main([*command, "--scheduler", cluster.scheduler_address]) == 0
    assert json.loads(capsys.readouterr().out) == expected
    assert cluster.scheduler.n_tasks > before


SCHEDULER = """
import time
from distributed import LocalCluster

dashboard = {"dashboard_address": "127.0.0.1:0"}
cluster = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=dashboard)
print(cluster.scheduler_address, flush=True)
time.sleep(300)
"""


@pytest.fixture
def lone_scheduler():
    """Its process and address. It has no workers."""
    pytest.importorskip("distributed")
    with subprocess.Popen([sys.executable, "-c", SCHEDULER], stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().strip()
        process.kill()


def test_a_scheduler_without_workers_ends_in_one_message(lone_scheduler, capsys):
    import dask

    with dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"}):
        assert main(["audit", str(FOLDER / "smoking.toml"), "--scheduler", lone_scheduler[1]]) == 2
    out, error = capsys.readouterr()
    assert out == ""
    assert error.splitlines()[-1].startswith("polyarm: The Dask scheduler has had no workers")


def test_a_scheduler_that_dies_ends_the_jobs_and_any_later_audit(lone_scheduler, fit):
    from distributed import Client

    process, address = lone_scheduler

    class Fatal(list):
        def __iter__(self):
            yield from (int, int)
            process.kill()

    with Client(address, timeout=2, set_as_default=False) as client:
        with pytest.raises(ConnectionError, match="stopped answering"):
            run_jobs(Fatal(), client.get_executor(pure=False), "Jobs")
        with pytest.raises(ConnectionError, match="stopped answering"):
            pa.audit(fit, executor=client.get_executor(pure=False))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_cores_are_counted_by_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert core_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_linear_algebra_has_one_thread_while_jobs_run_and_the_users_number_afterwards():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = counts()
        during = run_jobs([counts, lambda: run_jobs([counts], None, "inner")[0], counts], None, "outer", 1)
        assert [1 in own for own in during] == [True] * 3
        assert counts() == before
