"""Whole jobs on loopback. Processes are slow to start, so each program checks many things."""

import contextlib
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sporax as ms

PROGRAMS = Path(__file__).with_name("programs")
SPORAX = [sys.executable, "-m", "sporax"]
LIMIT = 600  # seconds; only a job that hangs gets near it


@pytest.fixture(autouse=True)
def bytecode_is_kept(monkeypatch, tmp_path_factory):
    """Without it, most of a job's time goes into importing JAX."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            yield job
        finally:
            job.terminate()


def launched(*arguments):
    return started(*SPORAX, "launch", "--timeout", LIMIT // 2, *arguments)


def finish(job):
    output = job.communicate(timeout=LIMIT)[0]
    return job.returncode, output


def assert_done(job, ranks, size):
    status, output = finish(job)
    assert status == 0, output
    assert sorted(re.findall(r"rank \d of \d is done", output)) == [f"rank {rank} of {size} is done" for rank in ranks]


def assert_none_left(output):
    pids = [pid for pair in re.findall(r"pids (\d+) (\d+)", output) for pid in pair]
    assert len(pids) == 4
    for _ in range(100):  # a process that was killed takes a moment to go
        states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
        if all(state.startswith("Z") for state in states.split()):
            return
        time.sleep(0.1)
    pytest.fail(f"some of the processes {pids} are still there")


def test_collectives_on_two_nodes_equal_numpy():
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = "-n", 1, "--nodes", 2, "--coordinator", f"127.0.0.1:{free.getsockname()[1]}"
    with (
        launched(*options, "--node-rank", 0, PROGRAMS / "collectives.py") as first,
        launched(*options, "--node-rank", 1, PROGRAMS / "collectives.py") as second,
    ):
        assert_done(first, [0], 2)
        assert_done(second, [1], 2)


def test_training_on_four_processes_equals_one():
    with launched("-n", 4, PROGRAMS / "training.py") as job:
        assert_done(job, range(4), 4)


def test_planned_programs_on_two_processes_equal_one(tmp_path):
    with launched("-n", 2, PROGRAMS / "planned.py", tmp_path) as job:
        assert_done(job, range(2), 2)


@pytest.mark.parametrize("size", [2, 4])
def test_pipelines_across_processes_equal_one(size, tmp_path):
    with launched("-n", size, PROGRAMS / "pipelined.py", tmp_path, 4 // size) as job:
        assert_done(job, range(size), size)


def test_measuring_a_job_prints_a_call_that_describes_its_links():
    with launched("-n", 2, "-m", "sporax", "measure") as job:
        status, output = finish(job)
    assert status == 0, output
    figures = {name: float(number) for name, number in re.findall(r"^    (\w+)=(\S+),$", output, re.MULTILINE)}
    assert {"device_flops", "memory_bandwidth", "link_bandwidth", "link_latency"} <= figures.keys()
    assert "network_bandwidth" not in figures
    ms.parallel.set_cost_model_context(**figures)


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        ("killed", 128 + signal.SIGKILL, "rank 1 died of signal 9"),
        ("exits", 3, "rank 1 exited with status 3"),
        ("raises", 1, "rank 1 exited with status 1"),
        ("late", 1, "Rank 0 waited 1 s at AllReduce(sum) of float32[2], but rank 1 did not come"),
        ("absent", 1, "rank 1 finished without calling init"),
        ("finishes", 1, "but rank 1 has finished its program"),
    ],
)
def test_a_rank_that_fails_ends_the_job(how, status, message):
    with launched("-n", 2, PROGRAMS / "failing.py", how) as job:
        found, output = finish(job)
    assert (found, message in output) == (status, True), output
    assert how != "raises" or "KeyError: 'a bug'" in output
    assert_none_left(output)


def test_no_rank_outlives_a_killed_launcher():
    with launched("-n", 2, "--tag-output", PROGRAMS / "failing.py", "alone") as job:
        lines = sorted([job.stdout.readline(), job.stdout.readline()])
        job.kill()
    assert [line[:9] for line in lines] == ["[rank 0] ", "[rank 1] "]
    assert_none_left("".join(lines))
