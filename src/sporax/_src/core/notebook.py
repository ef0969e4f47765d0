"""What Sporax needs to know of IPython, which it never imports first."""

from __future__ import annotations

import ast
import contextlib
import linecache
import sys
from collections.abc import Iterator
from typing import Any

_MAGICS = ("get_ipython().run_cell_magic(", "get_ipython().run_line_magic(")


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def in_notebook() -> bool:
    """Tell whether this process is the kernel of Jupyter, Colab or the like."""
    return hasattr(_shell(), "kernel")


def magic_bodies() -> Iterator[str]:
    """Yield the Python under each magic such as `%%time`, the latest first.

    IPython compiles it under a name that has no source. But it keeps the cell, which gives the magic a string.
    """
    if (shell := _shell()) is None:
        return
    cells = [entry[2] for entry in list(linecache.cache.values()) if len(entry) == 4 and entry[1] is None]  # no file's
    for line in [line.strip() for lines in cells for line in lines][::-1]:
        if line.startswith(_MAGICS):
            with contextlib.suppress(SyntaxError):  # the user's own call of a magic may go on in the next line
                match ast.parse(line, mode="eval").body:
                    case ast.Call(args=[*_, ast.Constant(value=str(body))]):
                        yield shell.transform_cell(body)
