"""Stands for MindSpore in the child processes of `sporax run`, which has put this folder on their path."""

import sys

import sporax
from sporax._src.compat.old_numpy import restore_aliases

sys.modules["mindspore"] = sporax
sporax.alias_mindspore()
restore_aliases()
