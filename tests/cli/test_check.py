import pytest

from sporax._src.cli.check import find_gaps
from sporax._src.cli.main import main


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import mindspore as ms\nms.nn.Dense(1, 1)\nms.nn.Dence(1, 1).foo", [(3, "nn.Dence")]),
        ("import mindspore.nope.deeper as x\nx.more", [(1, "nope")]),
        ("import mindspore.nn.Dense", [(1, "nn.Dense")]),
        ("import mindspore.nn\nmindspore.ops.nope", [(2, "ops.nope")]),
        (
            "from mindspore.nn.optim.momentum import (\n    Momentum,\n    Nope,\n)\nNope.x",
            [(3, "nn.optim.momentum.Nope")],
        ),
        ("from mindspore.ops import operations as P\nQ = P\nQ.Nope()", [(3, "ops.operations.Nope")]),
        ("def f():\n    return nn.Nope\nfrom mindspore import *", [(2, "nn.Nope")]),
        (
            "from mindspore import ParallelMode\nclass A:\n    def f(self, x=ParallelMode.NOPE): ...",
            [(3, "ParallelMode.NOPE")],
        ),
        ("import mindspore.dataset as ds\ndef f(ds):\n    return ds.repeat(1)", []),
        ("import mindspore.dataset as ds\nds = ds.Nope()\nds.repeat(1)", [(2, "dataset.Nope")]),
        ("from mindspore import nn\n[nn.x for nn in ()]\nnn.Nope", [(3, "nn.Nope")]),
        ("import mindspore as ms\nms.flag = 1\nms.float32.anything", []),
        ("from .mindspore import nope\nimport mindspore_hub.nope\nimport torch.nn as nn\nnn.Nope", []),
    ],
)
def test_names_are_followed_through_imports_and_scopes(source, expected):
    assert [(gap.line, gap.name) for gap in find_gaps(source)] == [(n, f"mindspore.{name}") for n, name in expected]


def test_a_project_is_read_and_never_run(tmp_path, capsys):
    (tmp_path / "env").mkdir()
    files = {
        "train.py": "\ufeff# 训练\r\nraise SystemExit\r\nfrom mindspore.nn import Dence\r\n".encode(),
        "chinese.py": "# coding: gbk\n# 模型\nimport mindspore\n".encode("gbk"),
        "old.py": b"\nprint 'two'\n",
        "env/pyvenv.cfg": b"",
        "env/library.py": b"import mindspore.nope\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert main(["check", str(tmp_path)]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        f"{tmp_path / 'train.py'}:3: Sporax has no mindspore.nn.Dence. Did you mean 'Dense'?",
        "Missing names: 1. Files checked: 2. Files skipped: 1.",
    ]
    assert err.startswith(f"{tmp_path / 'old.py'}:2: skipped")
    assert main(["check", str(tmp_path / "chinese.py")]) == 0


def test_a_path_with_nothing_to_check_is_named(tmp_path, capsys):
    assert main(["check", str(tmp_path / "absent")]) == main(["check", str(tmp_path)]) == 2
    assert "absent" in capsys.readouterr().err
