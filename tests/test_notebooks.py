"""Cells run in a real Jupyter kernel."""

import html
import os
import tempfile

import pytest
from jupyter_client import KernelManager


@pytest.fixture(scope="module")
def run():
    """Run a cell, and return its messages by type."""

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)["content"]
        assert reply["status"] == "ok", reply
        kinds = {message["msg_type"] for message in messages}
        return {kind: [x["content"] for x in messages if x["msg_type"] == kind] for kind in kinds}

    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        place = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
        manager = KernelManager(connection_file=f"{folder}/kernel.json", **place)
        manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": folder, "SPORAX_FALLBACK": "error"})
        client = manager.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            run("import numpy as np, sporax as ms\nfrom sporax import nn, ops")
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def shown(messages):
    return messages["execute_result"][0]["data"]


TRAINING = """
class Rows:
    def __len__(self):
        return 6
    def __getitem__(self, i):
        return np.ones(4, "f4"), np.ones(1, "f4")

net = nn.Dense(4, 1)
model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01))
model.train(2, ms.dataset.GeneratorDataset(Rows(), ["x", "y"]).batch(2), callbacks=[ms.LossMonitor(3)])
"""


def test_training_keeps_one_bar_up_to_date_beside_what_it_prints(run):
    messages = run(TRAINING)
    (first,), last = messages["display_data"], messages["update_display_data"][-1]
    assert first["transient"] == last["transient"]
    assert last["data"]["text/html"].startswith('<progress value="3" max="3"></progress> epoch 2/2, step 3/3')
    assert "loss" in last["data"]["text/plain"]
    printed = "".join(x["text"] for x in messages["stream"] if x["name"] == "stdout")
    assert [line[:16] for line in printed.splitlines()] == ["epoch: 1 step: 3", "epoch: 2 step: 3"]


@pytest.mark.parametrize("magic", ["%%time", "%%capture\n%%time", "%%prun -q"])
def test_a_branch_under_a_magic_compiles_as_it_was_last_written(run, magic):
    for factor in 2, 3:
        run(f"{magic}\n@ms.jit\ndef fold(x):\n    if x < 0:\n        return -{factor} * x\n    return x\n%pwd")
    assert shown(run("fold(ms.Tensor(-1)).item(), fold(ms.Tensor(1)).item()"))["text/plain"] == "(3, 1)"


def test_a_plan_draws_itself_in_a_frame_and_a_graph_stays_text(run):
    assert list(shown(run("ms.explain(nn.ReLU(), ops.ones(2))"))) == ["text/plain"]
    run("ms.set_auto_parallel_context(parallel_mode='auto_parallel', device_num=4)")
    forms = shown(run("plan = ms.explain(nn.Dense(8, 8), ops.ones((8, 8)))\nplan"))
    run("ms.reset_auto_parallel_context()")
    assert forms["text/html"].count("<") == 2 and "<h1>Dense on 4 devices" in html.unescape(forms["text/html"])
