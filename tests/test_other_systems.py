"""Windows and macOS, as far as any system can imitate them."""

import os
import subprocess
import sys

import pytest

import sporax as ms
from sporax._src.cli import launch

WITHOUT_POSIX = """
import os, signal, sys
import jax, numpy  # libraries ask for the system's name, which stays
for module, names in (signal, "SIGHUP SIGKILL SIGPIPE SIGTTOU"), (os, "getuid killpg sched_getaffinity"):
    for name in names.split():
        vars(module).pop(name, None)
from sporax._src.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def test_a_script_runs_without_the_signals_and_functions_of_posix(tmp_path):
    (tmp_path / "a.py").write_text("import mindspore as ms\nprint(ms.jit(lambda x: x + 1)(ms.Tensor(1)))")
    command = [sys.executable, "-c", WITHOUT_POSIX, "run", "a.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr


SPAWNING = """
import concurrent.futures, multiprocessing
import mindspore, numpy as np

def names():
    return mindspore.__name__, np.float.__name__

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(*pool.submit(names).result())
"""


def test_a_spawned_process_sees_sporax(tmp_path):
    (tmp_path / "a.py").write_text(SPAWNING)
    done = subprocess.run([sys.executable, "-m", "sporax", "run", "a.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "sporax float\n", done.stderr


def test_a_launcher_says_that_it_needs_posix(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        status = launch.run_ranks("sporax launch", ["true"], [])
    assert status == 2 and "POSIX" in capsys.readouterr().err


def test_saving_flushes_through_a_descriptor_that_can_write(tmp_path, monkeypatch):
    fcntl, flushed = pytest.importorskip("fcntl"), []

    def fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(9, "Bad file descriptor")
        flushed.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    ms.save_checkpoint(ms.nn.Dense(2, 2), tmp_path / "net.ckpt")
    assert flushed == [(tmp_path / "net.ckpt").stat().st_ino]
