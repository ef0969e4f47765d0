"""On an accelerator, a step's error is read some steps later."""

import subprocess
import sys

import numpy as np
import pytest

import sporax as ms
from sporax import nn
from sporax._src.compiler.run import late_faults
from sporax._src.ops.base import faults

X = ms.Tensor(np.ones((2, 3), np.float32))
GOOD, BAD = ms.Tensor([0, 1], ms.int32), ms.Tensor([0, 9], ms.int32)


def training():
    net = nn.Dense(3, 2, weight_init="ones", bias_init="zeros")
    return net, nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.SGD(net.trainable_params(), 0.5))


@pytest.fixture(autouse=True)
def _late(as_on_gpu, graph_mode):
    yield
    late_faults._running.clear()


def test_a_step_reads_only_the_status_of_an_earlier_one(monkeypatch):
    read = []
    monkeypatch.setattr(faults, "raise_if_set", read.append)
    step = training()[1]
    for number in range(1, 5):
        step(X, GOOD)
        assert len(read) == max(number - late_faults.LAG, 0)


def test_a_loop_that_skips_failed_steps_ends_with_the_weights_of_one_that_waits():
    def trained():
        (net, step), failed = training(), []
        for place, labels in enumerate([GOOD * 0, BAD, GOOD, GOOD * 0 + 1, GOOD * 0, GOOD]):
            try:
                step(X, labels)
            except RuntimeError:
                failed.append(place)
        return net.weight.tolist(), failed

    weights, failed = trained()
    ms.runtime.launch_blocking()
    assert failed == [1 + late_faults.LAG] and trained() == (weights, [1])


@pytest.mark.parametrize(
    "use",
    [
        lambda net, loss: loss.asnumpy(),
        lambda net, loss: loss + 1,
        lambda net, loss: ms.runtime.synchronize(),
        lambda net, loss: ms.save_checkpoint(net, "net.ckpt"),
        lambda net, loss: ms.export(net, X, file_name="net", file_format="MINDIR"),
    ],
)
def test_a_failed_step_changes_no_weight_and_is_reported_once_before_anything_is_used(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, step = training()
    loss = step(X, BAD)
    with pytest.raises(RuntimeError, match="but got 9"):
        use(net, loss)
    ms.runtime.synchronize()
    assert (net.weight == 1).all() and not list(tmp_path.iterdir())


def test_an_epoch_does_not_end_with_an_error_unreported():
    with pytest.raises(RuntimeError, match="but got 9"):
        ms.Model(training()[1]).train(1, [(X, BAD), (X, GOOD)])


@pytest.mark.skipif(sys.platform != "linux", reason="JAX has accelerators only there")
def test_a_failure_of_the_last_step_fails_the_program(tmp_path):
    program = """if True:
        import sporax as ms
        ms._src.core.hardware._kind = "gpu"
        total, log = ms.Parameter(ms.ops.zeros(1), name="total"), open("log", "w")
        ms.jit(lambda i: ms.ops.assign_add(total, ms.ops.gather(total, i, 0)))(ms.Tensor([9]))
        log.write("the end")
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "but got 9" in done.stderr and (tmp_path / "log").read_text() == "the end"
