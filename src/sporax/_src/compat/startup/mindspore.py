"""Stands for MindSpore in the child processes of `sporax run`, which has put this folder on their path."""

import sys

import sporax
from sporax._src.core.errors import show_error

sys.modules["mindspore"] = sporax
sporax.alias_mindspore()
if sys.excepthook is sys.__excepthook__:
    sys.excepthook = show_error
