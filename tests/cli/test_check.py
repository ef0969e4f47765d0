import ast
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sporax import nn, ops
from sporax._src.cli.check.reading import read
from sporax._src.cli.main import main

HEAD = "import mindspore as ms, numpy as np; from mindspore import Tensor, nn, ops\n"


def findings(source):
    return sorted(read(ast.parse(source)))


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
        ("try:\n    from mindspore import nope\nexcept ImportError:\n    from mindspore import jit", []),
        ("try:\n    from mindspore import jit\nexcept ImportError:\n    from mindspore import nope", []),
        ("try:\n    from mindspore import no\nexcept ImportError:\n    from mindspore import nope", [(4, "nope")]),
        ("import mindspore as ms\ntry:\n    ms.nope()\nexcept Exception:\n    pass", [(3, "nope")]),
    ],
)
def test_names_are_followed_through_imports_and_scopes(source, expected):
    assert [(x.line, x.name) for x in findings(source)] == [(n, f"mindspore.{name}") for n, name in expected]


NET = "class Net(nn.Cell):\n  def construct(self, x):\n    {}\n  def __init__(self):\n    {}"


@pytest.mark.parametrize(
    ("source", "cause", "words"),
    [
        ("ops.Dropout(p=0.5)", "project", "mindspore.ops.Dropout takes no 'p'. No known release"),
        ("nn.Conv3d(1, 1, 1, bias=True, **more)", "project", "Did you mean 'has_bias'?"),
        ("nn.Dense(1)", "project", "missing a required argument: 'out_channels'"),
        ("ops.Concat()((x, x), 1)", "project", "too many positional"),
        ("Tensor(x).reshape(2).sum().asnumpyy()", "project", "no Tensor.asnumpyy"),
        ("d = ms.dataset.MnistDataset(x)\nd = d.map(f).batch(2, drop_last=True)", "project", "takes no 'drop_last'"),
        (NET.format("return self.add(x)", "self.add = ops.Add()"), "project", "missing a required argument"),
        (NET.format("pass", "super().__init__(prefix=True)"), "project", "Cell.__init__ takes no 'prefix'"),
        ("ms.obfuscate_ckpt", "sporax", "MindSpore has it."),
        ("nn.Dense(1, 1).exec_checkpoint_graph()", "sporax", "MindSpore has it."),
        ("ms.dataset.GraphData(x, hostname=x)", "sporax", "takes no 'hostname'. MindSpore has it."),
        ("ms._nope", "sporax", "private"),
        ("ops.PagedAttention", "machine", "Ascend"),
        ("np.find_common_type", "project", "does not restore it"),
        ("from scipy.ndimage import imread", "project", "has no scipy.ndimage.imread"),
    ],
)
def test_a_finding_says_whose_fault_it_is(source, cause, words):
    (found,) = findings(HEAD + source)
    assert found.cause == cause and words in found.message


@pytest.mark.parametrize(
    "source",
    [
        "nn.Dense(*sizes), nn.Dense(**sizes), ops.squeeze(x, dim=1), Tensor(x).sum(dim=0, keepdim=True)",
        "x = np.ones(2)\nif c:\n  x = Tensor(x)\nx.tostring()",
        "x = Tensor(1)\nfor x in y:\n  x.nope()",
        "x = Tensor(1)\nx.hook = print\nx.hook()",
        "nn.SequentialCell(named).head(x), nn.Dense(1, 1).activation(x), ms.amp.build_train_network(x, x).mine()",
        NET.format("return self.op(x)", "self.op = ops.Add()\n    if c:\n      self.op = ops.ReLU()"),
        "np.float, np.math.pi, np.lib.pad, np.random.rand(x=1)\nfrom PIL import Image\nImage.ANTIALIAS",
    ],
)
def test_what_may_work_is_not_reported(source):
    assert findings(HEAD + source) == []


@given(
    st.sampled_from(["nn.Dense", "nn.Conv2d", "ops.Concat", "ops.softmax", "ops.Dropout"]),
    st.integers(0, 4),
    st.sets(st.sampled_from(["axis", "dim", "input", "has_bias", "in_channels", "keep_prob", "p"]), max_size=2),
)
def test_a_call_that_is_reported_does_fail(function, count, keywords):
    call = f"{function}({', '.join(['1'] * count + [f'{x}=1' for x in sorted(keywords)])})"
    if findings(HEAD + call):
        with pytest.raises(TypeError, match="argument"):
            eval(call, {"nn": nn, "ops": ops})


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def test_a_project_is_read_and_never_run(project, capsys):
    project({
        "train.py": "\ufeff# 训练\r\nraise SystemExit\r\nfrom mindspore.nn import Dence\r\nimport chinese\r\n",
        "chinese.py": "# coding: gbk\n# 模型\nimport mindspore\n".encode("gbk"),
        "old.py": "\nprint 'two'\n",
        "env/pyvenv.cfg": "",
        "env/library.py": "import mindspore.nope\n",
    })  # fmt: skip
    assert main(["check", "."]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "train.py:3: Sporax has no mindspore.nn.Dence. No known release of MindSpore has it either. "
        "Did you mean 'Dense'?",
        "Missing names: 1. Files checked: 2. Files skipped: 1.",
    ]
    assert err.startswith("old.py:2: skipped")
    assert [main(["check", name]) for name in ("chinese.py", "old.py")] == [0, 1]


def test_a_script_is_checked_with_what_it_imports_and_nothing_else(project, capsys):
    project({
        "train.py": "from src.net import Net, Nett\nfrom src import data\nimport src.gone\nimport os, numpy, not_here",
        "src/net.py": "from .layers import *\nclass Net: ...",
        "src/layers.py": "import moxing\ndef f():\n  import only_in_f\n  return undefined",
        "src/data.py": "import sys\ntry:\n  import optional\nexcept ImportError:\n  sys.version_info and unicode\n"
        "from .layers import g",
        "infer/sdk.py": "import StreamManagerApi, unrelated",
    })  # fmt: skip
    assert main(["check", "--json", "train.py"]) == 1
    report = json.loads(capsys.readouterr().out)
    found = {(Path(x["file"]).name, x["line"], x["kind"], x["name"]) for x in report["findings"]}
    assert found == {
        ("train.py", 3, "import", "src.gone"),
        ("train.py", 4, "package", "not_here"),
        ("layers.py", 1, "ascend", "moxing"),
        ("layers.py", 4, "undefined", "undefined"),
        ("data.py", 6, "import", ".layers.g"),
    }
    assert report["packages"] == ["not_here"] and report["optional_packages"] == ["only_in_f", "optional"]
    assert len(report["checked"]) == 4


def test_a_package_that_only_some_paths_import_fails_no_check(project, capsys):
    project({"a.py": "def plot():\n  import not_here.pyplot\n"})
    assert main(["check", "a.py"]) == 0
    assert "only some paths import: not_here\n" in capsys.readouterr().out


def test_a_path_with_nothing_to_check_is_named(tmp_path, capsys):
    assert main(["check", str(tmp_path / "absent")]) == main(["check", str(tmp_path)]) == 2
    assert "absent" in capsys.readouterr().err
