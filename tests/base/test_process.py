"""A container's limits, on a mock of the system's files, and forked children."""

import os
import subprocess
import sys

import psutil
import pytest

import neurotab
from neurotab.base import process
from tests.helpers.members import MODEL
from tests.helpers.users import TINY, points


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A machine of 64 cores, with these lines in /proc/self/cgroup and these files for them."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(process, "_PROC", tmp_path)
    monkeypatch.setattr(process, "_CGROUPS", tmp_path / "groups")

    def enter(lines, files):
        (tmp_path / "cgroup").write_text(lines)
        for name, text in files.items():
            (path := tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        process._core_quota.cache_clear()

    yield enter
    process._core_quota.cache_clear()


VERSION_1 = "5:memory:/docker/ab\n4:cpu,cpuacct:/docker/ab\n1:name=systemd:/docker/ab\n0::/\n"


@pytest.mark.parametrize(
    ("lines", "files", "cores", "memory"),
    [
        ("0::/\n", {"cpu.max": "250000 100000", "memory.max": 3000}, 3, 3000),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "0::/pod/job:1\n",
            {
                "pod/cpu.max": "10000 100000",
                "pod/job:1/cpu.max": "400000 100000",
                "pod/memory.max": 9000,
                "pod/job:1/memory.max": 5000,
                "other/memory.max": 1,
            },
            1,
            5000,
        ),
        (
            VERSION_1,
            {
                "cpu/cpu.cfs_quota_us": 200000,
                "cpu/cpu.cfs_period_us": 50000,
                "memory/memory.limit_in_bytes": 7000,
            },
            4,
            7000,
        ),
        (
            VERSION_1,
            {
                "cpu/docker/ab/cpu.cfs_quota_us": -1,
                "cpu/docker/ab/cpu.cfs_period_us": 100000,
                "memory/docker/ab/memory.limit_in_bytes": 2**63 - 4096,
            },
            64,
            None,
        ),
        ("", {}, 64, None),
    ],
)
def test_the_tightest_limit_holds(container, lines, files, cores, memory):
    container(lines, files)
    assert process.core_count() == cores
    assert process.memory_bytes() == (memory or psutil.virtual_memory().total)


def test_a_network_too_large_for_its_container_is_refused(container):
    container("0::/\n", {"memory.max": 1000, "cpu.max": "100000 100000"})
    with pytest.raises(neurotab.RecipeError, match="GB of memory"):
        neurotab.train(points(["a", "b"]), target="y", recipe=TINY)


FORKING = """
import os, signal, sys, warnings
warnings.simplefilter("ignore")

def in_child(work):
    if os.fork() == 0:
        signal.alarm(60)
        try:
            work()
            print("worked", flush=True)
        except Exception as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()

def score(rows):
    import neurotab
    neurotab.load(sys.argv[1]).predict(rows)
"""


def in_children(script, *arguments):
    command = [sys.executable, "-c", FORKING + script, MODEL, *arguments]
    return subprocess.check_output(command, text=True, timeout=200).splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_scores_or_says_why_it_cannot(write, churn_file):
    script = """
import polars as pl
in_child(lambda: score(sys.argv[2]))
pl.read_csv(sys.argv[2]).select(pl.col("size") + 1)
in_child(lambda: score(sys.argv[2]))
in_child(lambda: score({"size": 30, "plan": "pro"}))
import neurotab
in_child(lambda: neurotab.load(sys.argv[1]).predict({"size": 3, "plan": "", "v": "1"}, value="v"))
sys.argv[1] = sys.argv[3]  # a model with a marker of missing values, which Polars reads
in_child(lambda: score({"Age": 30, "Country": "Spain", "Income": 5, "Joined": "2021-01-01"}))
"""
    before, after, record, valued, marked = in_children(
        script, write("size,plan\n30,pro\n"), churn_file
    )
    assert valued == marked == after
    assert before == record == "worked"
    assert "forked from one that had already used Polars" in after and "spawn" in after


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_trains_or_says_why_it_cannot(write, tiny):
    script = """
import jax, neurotab.training.pipeline
neurotab.load(sys.argv[1])
train = lambda: neurotab.train(sys.argv[2], target="y", recipe=sys.argv[3])
in_child(lambda: (train(), in_child(train)))
jax.devices()
in_child(train)
"""
    after_training, before, after = in_children(script, write(points(["a", "b"])), tiny)
    assert before == "worked" and "forked from one that had already used JAX" in after
    assert after_training == after
