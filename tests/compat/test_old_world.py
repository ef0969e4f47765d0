"""The cures change NumPy for the whole process, so these tests start their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle


def python(*arguments, folder=None, first=None):
    path = os.pathsep.join(filter(None, [first and str(first), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_old_code_runs_in_a_program_its_child_and_its_workers(tmp_path):
    shutil.copytree(Path(cloudpickle.__file__).parent, tmp_path / "cloudpickle")  # not to be sent as the user's code
    (tmp_path / "sitecustomize.py").write_text("import sys\nif sys.orig_argv[-1] == 'child': print('customized')")
    (tmp_path / "nibabel").mkdir()  # stands in for the library
    (tmp_path / "nibabel/dataobj_images.py").write_text("import numpy as np\nclass DataobjImage: dataobj = [1, 2]")
    program = Path(__file__).with_name("old_world_program.py")
    assert python("-m", "sporax", "run", program, first=tmp_path) == ["customized", "done", "done"]


def test_importing_sporax_changes_no_library():
    program = """
import collections, os, numpy as np
before = np.array, np.ndarray.__float__, dict(os.environ).keys() & {"RANK_ID"}
import sporax
print(before == (np.array, np.ndarray.__float__, os.environ.keys() & {"RANK_ID"}), hasattr(collections, "Iterable"))
sporax.alias_mindspore()
print(int(np.argmax(sporax.Tensor([[0.2, 0.9]]).asnumpy(), axis=1)), hasattr(collections, "Iterable"))
"""
    assert python("-c", program) == ["True", "False", "1", "True"]
