"""Reads a pickle of plain data and uint8 arrays without running anything that it names."""

import io
import pickle
import pickletools
import warnings
from pathlib import Path
from typing import Any

import numpy as np


class _Recorded:
    """Stands in for NumPy's array and dtype: it only notes what the pickle would have built them from."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def to_numpy(self) -> np.ndarray:
        if self.state is None:  # protocol 5
            content, dtype, shape, order = self.arguments
        else:
            _, shape, dtype, is_fortran, content = self.state
            order = "F" if is_fortran else "C"
        if dtype.arguments[:1] not in [("u1",), (b"u1",)]:
            raise ValueError("the array is not uint8")
        return np.frombuffer(content, np.uint8).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Fresh functions, because a pickle can set attributes on whatever it is given.
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return lambda *arguments: _Recorded(*arguments)
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the protocols before 3
            return lambda text, encoding: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only data is accepted")


def _check_sizes(content: bytes) -> None:
    """Unpickling allocates whatever a length or a memo index says, so walk through them first."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and int(argument or 0) > len(content):
            raise pickle.UnpicklingError(f"{opcode.name} {argument} is larger than the file")


def load_plain_data(path: Path) -> Any:
    """Return the pickled object. Each array in it is a stand-in with a `to_numpy` method."""
    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            _check_sizes(content)
            return _Unpickler(io.BytesIO(content), encoding="bytes").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise RuntimeError(f"Cannot read '{path}' as pickled data: {error}.") from None
