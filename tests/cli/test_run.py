import subprocess
import sys
import textwrap

import pytest

import sporax


def sporax_run(folder, *arguments, **scripts):
    for name, source in scripts.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "sporax", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)


def test_a_script_and_its_children_see_sporax(tmp_path):
    main = """
        import subprocess, sys
        import numpy as np
        import mindspore.nn
        from mindspore.ops import operations as P
        from jax._src import xla_bridge
        import sibling

        mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
        started = xla_bridge.backends_are_initialized()
        print(__name__, sys.argv[1:], sibling.NAME, np.float is float, started, flush=True)
        subprocess.run([sys.executable, "-c", "import mindspore.ops.functional as F; print(F.add.__module__)"])
        subprocess.run([sys.executable, "-c", "import importlib.metadata as m; print(m.version('mindspore'))"])
        sys.exit(3)
    """
    done = sporax_run(tmp_path, "main.py", "-m", "--epochs", "2", main=main, sibling="NAME = 'near'")
    assert done.stdout.splitlines() == [
        "__main__ ['-m', '--epochs', '2'] near True False",
        "sporax.ops",
        "2.10.0",
    ]
    assert (done.returncode, done.stderr) == (3, "")


def test_an_error_in_a_module_shows_only_the_users_frames(tmp_path):
    failing = """
        from mindspore import ops
        ops.matmul(ops.ones((2, 3)), ops.ones((4, 5)))
    """
    done = sporax_run(tmp_path, "-m", "failing", failing=failing)
    assert done.returncode == 1 and done.stderr.count("File ") == 1
    assert 'failing.py", line 3' in done.stderr and "(2, 3)" in done.stderr and "(4, 5)" in done.stderr


def test_a_missing_name_gets_one_hint(tmp_path):
    done = sporax_run(tmp_path, "main.py", main="from mindspore.dataset import vision\nvision.Tensor")
    assert done.stderr.count("Did you mean") == 1


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m", "absent.inner"]])
def test_a_missing_program_gets_one_line(tmp_path, arguments):
    done = sporax_run(tmp_path, *arguments)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and arguments[-1] in line


def test_the_alias_is_the_same_module_and_explains_what_is_missing():
    import mindspore
    from mindspore.common import dtype
    from mindspore.nn.layer import Dense

    assert mindspore is sporax and dtype is sporax.common.dtype and Dense is sporax.nn.Dense
    with pytest.raises(AttributeError, match=r"no 'mindspore\.ops\.Matmull'\. Did you mean '(MatMul|matmul)'"):
        _ = mindspore.ops.Matmull
    with pytest.raises(ImportError, match=r"Sporax has no 'mindspore\.nn\.Conv2D'\. Did you mean 'Conv2d'"):
        from mindspore.nn import Conv2D  # noqa: F401
    with pytest.raises(ModuleNotFoundError, match="absent"):
        import mindspore.nn.absent
