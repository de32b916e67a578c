"""A real scheduler and two worker processes, on loopback. The later tests kill them."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

import neurotab
from neurotab.cli import run
from neurotab.training import cluster
from tests.helpers.scale import QUICK, customers, wait_for
from tests.helpers.texts import review_model, reviews
from tests.helpers.users import PATIENCE

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder):
        self.folder, self.processes, self.workers = folder, [], {}
        found = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", found)
        self._found = found

    def connect(self):
        wait_for(lambda: self._found.exists() and self._found.read_text().endswith("}"))
        self.address = json.loads(self._found.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def _start(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def add_worker(self, name):
        options = ["--no-nanny", "--nthreads", "1", "--name", name, "--local-directory", "."]
        self.workers[name] = self._start("worker", self.address, *options)

    def busy_worker(self):
        workers = self.client.scheduler_info()["workers"]
        busy = [address for address, tasks in self.client.processing().items() if tasks]
        return self.workers[workers[busy[0]]["name"]] if busy else None


@contextmanager
def started(folder, workers):
    dask = Dask(folder)
    try:
        dask.connect()
        for name in workers:
            dask.add_worker(name)
        wait_for(lambda: len(dask.client.nthreads()) == len(workers))
        yield dask
    finally:
        if hasattr(dask, "client"):
            dask.client.close()
        for process in dask.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with started(tmp_path_factory.mktemp("dask"), ["first", "second"]) as dask:
        yield dask


@pytest.fixture(scope="module")
def local():
    return neurotab.train(customers(300), target="y", effort="fast")


def assert_same(model, expected):
    assert model.evaluation.to_dict() == expected.evaluation.to_dict()
    for part, other in zip(
        model.trained.predictor.parts, expected.trained.predictor.parts, strict=True
    ):
        np.testing.assert_equal(part.pack.weights.arrays(), other.pack.weights.arrays())


@pytest.fixture(autouse=True)
def patient_connections(monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", PATIENCE)


def test_a_model_of_text_trains_and_explains_there_as_it_does_here(dask):
    frame = reviews().drop("logit")
    model = neurotab.train(frame, target="sent back", effort="fast", cluster=dask.client)
    assert_same(model, review_model())
    there = model.predict(frame[:9], explain=1, cluster=dask.client)
    assert_frame_equal(there, model.predict(frame[:9], explain=1))


@pytest.mark.quick
def test_scores_come_back_in_order_and_equal_the_local_ones(dask, local, tmp_path, small_batches):
    local.save(model := tmp_path / "m.ntab")
    customers(8000, seed=1).write_csv(data := tmp_path / "in.csv")
    for name, options in (("here.csv", []), ("there.csv", ["--cluster", dask.address])):
        assert run(["predict", str(model), str(data), "-o", str(tmp_path / name), *options]) == 0
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    asked = {"top": 5, "explain": 2}
    assert_frame_equal(
        local.predict(data, cluster=dask.client, **asked), local.predict(data, **asked)
    )
    assert dask.client.status == "running"


def test_a_column_in_another_unit_stops_the_job(dask, local, tmp_path, small_batches):
    rescaled = customers(3000, seed=1).with_columns(pl.col("a") * 100)
    rescaled.write_csv(data := tmp_path / "in.csv")
    with pytest.raises(neurotab.TableError, match=r"'a': .* of 3,000 cells outside"):
        local.write_predictions(data, tmp_path / "out.csv", cluster=dask.client)
    assert not (tmp_path / "out.csv").exists()


def test_only_a_few_batches_are_read_ahead(dask):
    numbers = iter(range(20))
    with cluster.connect(dask.client) as workers:
        results = workers.in_order((n, pl.Series([n, 1]).sum) for n in numbers)
        assert next(results) == (0, 1)
        assert next(numbers) <= 4


def test_workers_read_a_large_table_from_scratch(dask, tmp_path, little_memory, scratch_folder):
    customers().write_parquet(path := tmp_path / "t.parquet")
    given = {"target": "y", "recipe": QUICK}
    assert_same(neurotab.train(path, cluster=dask.client, **given), neurotab.train(path, **given))

    def hide_the_copy(stage, share):
        if stage == "Training":
            for file in scratch_folder.glob("*/*"):
                file.unlink()

    with pytest.raises(neurotab.TrainingError, match="TMPDIR to a folder that every worker"):
        neurotab.train(path, cluster=dask.client, progress=hide_the_copy, **given)


def test_an_interrupted_job_frees_its_worker(dask):
    def is_working():
        return any(dask.client.run(lambda dask_worker: len(dask_worker.active_keys)).values())

    def interrupt(stage, share):
        if stage == "Training" and is_working():
            raise KeyboardInterrupt

    endless = QUICK.model_copy(
        update={"training": neurotab.Training(epochs=100_000, batch_size=32)}
    )
    with pytest.raises(KeyboardInterrupt):
        neurotab.train(
            customers(), target="y", recipe=endless, cluster=dask.address, progress=interrupt
        )
    wait_for(lambda: not is_working())


def test_killing_a_worker_midway_changes_nothing(dask, local):
    with ThreadPoolExecutor(1) as thread:
        training = thread.submit(
            neurotab.train, customers(300), target="y", effort="fast", cluster=dask.address
        )
        wait_for(dask.busy_worker).kill()
        assert_same(training.result(), local)
    assert len(dask.client.nthreads()) == 1


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch, local):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as released:
        released.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{released.getsockname()[1]}"
    with pytest.raises(neurotab.ClusterError, match=f"Cannot reach a Dask scheduler at {address}"):
        neurotab.train(customers(300), target="y", cluster=address)
    with pytest.raises(neurotab.ClusterError, match="Cannot reach"):
        neurotab.tune(customers(300), target="y", cluster=address)
    for wrong in ("", 8786):
        with pytest.raises(neurotab.OptionError, match="scheduler's address"):
            local.predict(customers(5), cluster=wrong)


def test_losing_the_scheduler_is_a_clear_error(dask, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 1.0)
    dask.client.close()

    # The short limit that makes the loss show soon may also end an attempt to connect.
    def connected():
        with suppress(neurotab.ClusterError):
            return stack.enter_context(cluster.connect(dask.address))

    with ExitStack() as stack:
        waiting = wait_for(connected).submit(time.sleep, 600)
        dask.scheduler.kill()
        with pytest.raises(neurotab.ClusterError, match="was lost"):
            waiting.result(PATIENCE)


def test_having_or_being_left_with_no_workers_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0.5)
    with started(tmp_path, []) as dask:
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "SECONDS_TO_CONNECT", 0.5)
            with pytest.raises(neurotab.ClusterError, match=r"has no workers.*dask worker"):
                neurotab.train(customers(300), target="y", cluster=dask.client)
        dask.add_worker("only")
        wait_for(dask.client.nthreads)
        with cluster.connect(dask.address) as workers:
            waiting = workers.submit(time.sleep, 600)
            wait_for(dask.busy_worker).kill()
            with pytest.raises(neurotab.ClusterError, match="has had no workers"):
                waiting.result(PATIENCE)
