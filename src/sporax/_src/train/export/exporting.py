"""`export`."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from sporax._src.core import tree
from sporax._src.core.checks import describe, require_choice, require_type
from sporax._src.core.errors import warn_once
from sporax._src.core.typing import PathLike
from sporax._src.formats.files import as_path
from sporax._src.nn.cell import Cell
from sporax._src.train.batches import as_inputs
from sporax._src.train.checkpoints.store import refuse_encryption
from sporax._src.train.export.free_axes import with_free_axes
from sporax._src.train.export.mindir import file as mindir

__all__ = ["export"]

_OPTIONS = ("enc_key", "enc_mode", "incremental", "input_names", "output_names")


@contextlib.contextmanager
def _inference_mode(net: Any) -> Iterator[None]:
    before = [(cell, cell.training) for _, cell in net.cells_and_names()] if isinstance(net, Cell) else []
    try:
        for cell, _ in before:
            cell.training = False
        yield
    finally:
        for cell, training in before:
            cell.training = training


def export(net: Callable[..., Any], *inputs: Any, file_name: PathLike, file_format: str, **kwargs: Any) -> None:
    """Write a Cell or a function to a file, with its weights, to be run without its Python code.

    Args:
        inputs: Example tensors or arrays. The file takes inputs of these shapes and types. An axis is of any length if
            it is None, as in `Tensor(shape=[None, 3], dtype=ms.float32)`, here or in the Cell's `set_inputs`.
        file_name: The path. It gets the format's suffix unless it has it.
        file_format: "ONNX" is for other runtimes, is written in inference mode, and needs the `onnx` package. "MINDIR"
            is Sporax's own format, which `load` and `nn.GraphCell` run, and MindSpore does not. "AIR" is for Ascend
            hardware, and is refused.
        kwargs: For ONNX, `input_names` and `output_names`.

    Example:
        >>> import os
        >>> ms.export(nn.Dense(4, 2), ops.ones((1, 4)), file_name="net", file_format="ONNX")
        >>> os.listdir()
        ['net.onnx']
    """
    if not callable(net):
        raise TypeError(f"export needs a Cell or a function, but got {describe(net)}.")
    if require_type("export", "file_format", file_format, str).upper() in ("AIR", "GEIR"):
        raise ValueError(f"export cannot write {file_format}, which is for Ascend hardware. Use 'ONNX' or 'MINDIR'.")
    kind = require_choice("export", "file_format", file_format.upper(), ("ONNX", "MINDIR"))
    for option in kwargs:
        require_choice("export", "an option", option, _OPTIONS)
    refuse_encryption("export", kwargs.get("enc_key"))
    path, examples = as_path("export", "file_name", file_name, f".{kind.lower()}"), as_inputs(inputs)
    for x in tree.leaves(examples):
        if not isinstance(x, int | float | str | None) and not hasattr(x, "shape"):
            raise ValueError(f"export needs example tensors, but got {describe(x)}.")
    declared = net.get_inputs() if isinstance(net, Cell) else None
    if kind == "MINDIR":
        with_free_axes(net, examples, declared, functools.partial(mindir.save, path))
        warn_once(f"{mindir.NOTICE} For other runtimes, export as ONNX.")
        return
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("export needs the onnx package for this format: pip install 'sporax[onnx]'.")
    from sporax._src.train.export.onnx import model

    names = kwargs.get("input_names"), kwargs.get("output_names")
    with _inference_mode(net):
        with_free_axes(net, examples, declared, lambda traced: model.save(path, traced, *names))
