"""`keep_heap` changes the whole process, so it is tried in another."""

import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource
from sporax._src.backend.cpu.heap import keep_heap

keep_heap()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(100 << 20)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
STEPS = """
import resource
import jax
import sporax as ms

jax.numpy.ones(1 << 20).sum().item()
step, x, faults = ms.jit(lambda x: (x @ x.T).mean(0).sum()), ms.ops.ones((5000, 2)), []
for _ in range(5):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    step(x).item()
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
print(min(faults))
"""
TEMPORARY = """
from sporax import ops

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20

column = ops.ones((10_000, 1))
(column * ops.ones(100)).sum().item()
before = resident()
temporary = column * ops.ones(20_000)
temporary[0, 0].item()
del temporary
print(resident() - before)
"""


pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these settings")


def test_a_freed_buffer_is_reused_without_page_faults():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM])) < 20


def test_the_heap_is_kept_though_xla_s_threads_have_started_before_the_first_step():
    assert int(subprocess.check_output([sys.executable, "-c", STEPS])) < 2000  # of 25,000 pages


def test_a_huge_temporary_is_given_back():
    assert int(subprocess.check_output([sys.executable, "-c", TEMPORARY])) < 200  # MiB, of 800
