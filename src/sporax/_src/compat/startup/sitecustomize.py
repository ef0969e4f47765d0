"""Python runs this first in each child process of `sporax run`, which has put this folder on their path."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(__file__)


def _load(spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if importlib.util.find_spec("sporax"):  # a Python of another environment is left alone
    # By its path, because importing the package takes a second that a small script should not pay.
    _NAME = "sporax._src.compat.old_world"
    _load(importlib.util.spec_from_file_location(_NAME, os.path.join(os.path.dirname(_HERE), "old_world.py")))
    sys.modules[_NAME].restore_libraries()
    sys.modules[_NAME].default_variables()

# The one that this file hides.
_others = [folder for folder in sys.path if not os.path.isfile(os.path.join(folder, "mindspore.py"))]
_load(importlib.machinery.PathFinder.find_spec("sitecustomize", _others))
