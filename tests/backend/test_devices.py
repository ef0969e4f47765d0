"""Choosing and opening a device. All of it runs on a CPU: what JAX would answer on a GPU is mocked."""

import os
import subprocess
import sys
import textwrap
import types

import jax
import numpy as np
import pytest

import sporax as ms
from sporax import nn, ops
from sporax._src.backend import cluster, tuning
from sporax._src.backend.cpu.native import library
from sporax._src.backend.kernels.convolution import convolve
from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.core import context, hardware
from sporax._src.core.contents import contents
from sporax._src.core.handle import read


@pytest.fixture
def run(tmp_path):
    def run(code, command=(), **environment):
        (tmp_path / "program.py").write_text(textwrap.dedent(code))
        arguments, environment = [sys.executable, *command, "program.py"], os.environ | environment
        done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr[-1500:]
        return done.stdout.strip()

    return run


class Machine:
    """Stands in for JAX on a machine with four GPUs of 16 GB, and notes how each client was started."""

    def __init__(self):
        self.settings = {"jax_cuda_visible_devices": "all", "jax_platforms": None}
        self.config = types.SimpleNamespace(update=self.settings.__setitem__)
        self.extend = types.SimpleNamespace(backend=self)
        self.opened, self.arrays, self.client = [], [], None

    def clear_backends(self):
        self.client = None

    def live_arrays(self):
        return self.arrays

    def default_backend(self):
        if self.client is None and self.settings["jax_platforms"] == "cpu":
            self.client = "cpu"
        elif self.client is None:
            if (visible := self.settings["jax_cuda_visible_devices"]) not in ("all", "0", "1", "2", "3"):
                raise RuntimeError("no supported devices found for platform CUDA")
            share = float(os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"])
            share = (self.settings.get("jax_pjrt_client_create_options") or {}).get("memory_fraction", share)
            self.client, self.gigabytes = "gpu", 16 * share
            self.opened.append(visible)
        return self.client

    def local_devices(self):
        return [types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": self.gigabytes * 2**30})]


@pytest.fixture
def machine(monkeypatch):
    fresh = {"_target": None, "_kind": None, "_has_accelerator": False, "_is_in_job": False, "_USERS_PLATFORMS": None}
    fresh |= {"_wanted": hardware._Client(), "_opened": hardware._Client(), "MAY_HAVE_ACCELERATOR": True}
    for name, value in (fresh | {"jax": Machine()}).items():
        monkeypatch.setattr(hardware, name, value)
    monkeypatch.setattr(os, "environ", {})
    for name in ("device_id", "max_device_memory"):
        monkeypatch.setitem(context.options, name, context.options[name])
    return hardware.jax


@pytest.mark.parametrize(
    ("environment", "settings", "opened"),
    [
        ({}, {}, "all"),
        ({}, {"device_id": 2}, "2"),
        ({"DEVICE_ID": "1"}, {}, "1"),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "3", "DEVICE_ID": "0"}, {}, "3"),
        ({"CUDA_VISIBLE_DEVICES": "3"}, {"device_id": 3}, "0"),
        ({"CUDA_VISIBLE_DEVICES": "2,3", "DEVICE_ID": "1"}, {}, "1"),
    ],
)
def test_only_the_chosen_gpu_is_opened_and_only_when_needed(machine, environment, settings, opened):
    os.environ.update(environment)
    ms.set_context(device_target="GPU")
    ms.set_context(**settings)
    assert machine.opened == []
    assert ms.get_context("device_target") == "GPU" and machine.opened == [opened]


def test_a_gpu_that_is_not_there_becomes_the_first(machine):
    ms.set_device("GPU", 7)
    with pytest.warns(UserWarning, match="GPU 7 cannot be opened"):
        assert hardware.platform() == "gpu" and machine.opened == ["0"]


def test_the_memory_is_bounded_until_tensors_are_on_the_device(machine):
    assert hardware.platform() == "gpu" and machine.gigabytes > 15
    ms.runtime.set_memory(max_size="3.5GB")
    assert hardware.platform() == "gpu" and machine.gigabytes == pytest.approx(3.5)
    ms.set_context(max_device_memory="6GB")
    assert hardware.platform() == "gpu" and machine.gigabytes == pytest.approx(6)
    machine.arrays.append("a weight")
    ms.set_context(max_device_memory="1GB")
    with pytest.warns(UserWarning, match="on the device already"):
        assert hardware.platform() == "gpu" and machine.gigabytes == pytest.approx(6)


def test_choosing_the_cpu_opens_no_gpu_and_can_be_undone(machine):
    ms.set_context(device_target="CPU")
    assert hardware.platform() == machine.default_backend() == "cpu" and machine.opened == []
    ms.set_context(device_target="GPU")
    assert hardware.platform() == "gpu"


@pytest.mark.parametrize(("visible", "own"), [("", 1), ("1", 0), ("4,5", 1)])
def test_a_rank_opens_only_its_own_gpu(machine, monkeypatch, visible, own):
    """`set_context(device_target="GPU"); init()` is the order of the model zoo, and Slurm may show a rank one GPU."""

    def initialize(*args, local_device_ids, **more):
        raise InterruptedError(local_device_ids)

    os.environ["CUDA_VISIBLE_DEVICES"] = visible
    machine.distributed = types.SimpleNamespace(initialize=initialize)
    monkeypatch.setattr(cluster, "jax", machine)
    ms.set_context(device_target="GPU", device_id=0)
    with pytest.raises(InterruptedError) as asked:
        cluster.join("127.0.0.1", 1, 1, 2, 1, timeout=1, silence=1)
    ms.set_context(device_id=3)
    assert hardware.platform() == "gpu" and asked.value.args == ([own],) and machine.opened == [str(own)]


@pytest.mark.parametrize(
    "settings",
    [{"max_device_memory": "8"}, {"max_device_memory": "0GB"}, {"deterministic": "on"}, {"gpu_config": {"tf32": True}}],
)
def test_a_bad_option_of_the_gpu_is_refused(settings):
    with pytest.raises(ValueError, match="set_context needs"):
        ms.set_context(**settings)


def test_float32_products_ask_for_tf32_only_where_mindspore_s_options_allow(as_on_gpu):
    def both(x):
        return (x @ x).sum() + convolve(x[None, :, :, None], x[None, None], Geometry((1, 1), ((0, 0),) * 2, (1, 1), 1))

    def are_exact():
        lines = jitted.lower(np.ones((4, 4), np.float32)).as_text().splitlines()
        return ["HIGHEST" in line for line in lines if "dot_general" in line or "stablehlo.convolution" in line]

    jitted = tuning.jit(both)
    assert are_exact() == [True, False]
    ms.set_context(gpu_config={"matmul_allow_tf32": True})
    ms.device_context.gpu.conv_allow_tf32(False)
    assert are_exact() == [False, True]


def test_deterministic_reaches_a_function_that_has_run_before(as_on_gpu, monkeypatch):
    jit, asked = jax.jit, []

    def noting(function, compiler_options=None, **more):
        asked.append("xla_gpu_deterministic_ops" in (compiler_options or ()))
        return jit(function, compiler_options=compiler_options, **more)

    monkeypatch.setattr(jax, "jit", noting)
    step = ms.jit(lambda x: x + 19)
    step(ops.ones(3))
    assert not any(asked)
    ms.set_deterministic(True)
    assert step(ops.ones(3)).tolist() == [20] * 3 and any(asked)


def test_eager_work_goes_to_the_gpu_but_bookkeeping_does_not(as_on_gpu):
    result = nn.Dense(49, 61)(ms.Tensor(np.ones((37, 49), np.float32)))
    assert contents(result, "").shape == (37, 61) and isinstance(read(result).data, jax.Array)
    assert isinstance(read(ms.Tensor([1, 2]) + 1).data, np.ndarray)


@pytest.mark.parametrize("kind", ["gpu", "tpu"])
def test_an_accelerator_gets_none_of_the_cpu_s_tuning(monkeypatch, kind):
    monkeypatch.setattr(hardware, "_kind", kind)
    monkeypatch.setattr(tuning, "keep_heap", pytest.fail)
    tuning.prepare_process.__wrapped__()
    assert not tuning.tuned() and not library.is_loaded()


def test_batches_are_on_the_gpu_before_the_loop_asks_for_them(as_on_gpu):
    images, labels = np.arange(8000, dtype=np.float32).reshape(4, 2000), np.arange(4)
    data = ms.dataset.NumpySlicesDataset((images, labels), shuffle=False).batch(1)
    batches = list(data)
    assert all(isinstance(read(image).data, jax.Array) for image, _ in batches[1:])
    np.testing.assert_array_equal(np.concatenate([image.asnumpy() for image, _ in batches]), images)
    assert all(type(image) is np.ndarray for image, _ in data.create_tuple_iterator(output_numpy=True))


def test_the_cpu_means_the_cpu_throughout_where_a_gpu_is_open(run):
    """`jax_default_device` changes neither `jax.devices()` nor the platform of `jax.export`."""
    run("""
        import os, sys, types
        os.makedirs("plugins/jax_plugins")
        sys.path.append("plugins")
        import jax, jax.export
        devices, gpu = jax.devices, types.SimpleNamespace(platform="gpu")
        jax.devices = lambda backend=None: devices("cpu") if backend == "cpu" else [gpu]
        jax.default_backend = lambda: "gpu"
        jax.export.default_export_platform = jax._src.export._export.default_export_platform = lambda: "cuda"
        import sporax as ms
        from sporax import nn, ops
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false" and ms.get_context("device_target") == "GPU"
        net, x = nn.Dense(8, 8), ops.ones((4, 8))
        ms.export(net, x, file_name="for_gpu", file_format="MINDIR")
        ms.set_context(device_target="CPU", mode=ms.GRAPH_MODE)
        ms.export(net, x, file_name="for_cpu", file_format="MINDIR")
        results = [nn.GraphCell(ms.load(f"for_{name}.mindir"))(x) for name in ("cpu", "gpu")]
        assert ms._src.backend.cpu.native.library.is_loaded()
        ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=2, full_batch=True)
        assert all(ops.isclose(net(x), result, atol=1e-6).all() for result in results)
    """)


@pytest.mark.skipif(os.name != "posix", reason="the launcher needs POSIX")
def test_every_rank_uses_the_disk_cache_and_replaces_a_damaged_entry(run, tmp_path):
    """JAX writes entries from process 0 alone, and never replaces one."""
    code = """
        import os, pathlib, jax, sporax as ms
        from sporax import communication
        communication.init()
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))

        def is_found():
            jax.clear_caches()
            events.clear()
            ms.jit(lambda x: ms.ops.softmax(x @ x).sum(0).tanh())(ms.ops.ones((64, 64))).asnumpy()
            found = "cache_hits" in events and "cache_misses" not in events
            ms.ops.AllReduce()(ms.ops.ones(1)).asnumpy()  # waits for the other rank
            return found

        found = [is_found(), is_found()]
        for entry in pathlib.Path(os.environ["SPORAX_CACHE"]).glob("*/jit_step*-cache"):
            os.truncate(entry, 100)
        ms.ops.AllReduce()(ms.ops.ones(1)).asnumpy()
        print(*found, is_found(), is_found())
    """
    launch = ["-m", "sporax", "launch", "-n", "2"]
    printed = run(code, launch, SPORAX_CACHE=str(tmp_path / "cache"), JAX_PLATFORMS="cpu")
    assert printed.splitlines() == ["False True False True"] * 2
