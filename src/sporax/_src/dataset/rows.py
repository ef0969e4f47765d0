"""A row is a tuple with one value for each column: an array, or a dict of any Python objects."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Row = tuple[Any, ...]


class FileBytes(np.ndarray):
    """The bytes of a file. They remember where they came from, so that a corrupt image can be named."""

    origin: str | None = None

    @classmethod
    def of(cls, content: np.ndarray, origin: str | None) -> "FileBytes":
        labelled = content.view(cls)
        labelled.origin = origin
        return labelled

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self).of, (np.asarray(self), self.origin)


class BytesField(FileBytes):
    """A MindRecord's `bytes`: one string. In MindSpore 1 it was uint8, as it is here wherever a string fails."""

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        return self._in_either_meaning(np.ndarray.reshape, *args, **kwargs)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._in_either_meaning(np.ndarray.astype, *args, **kwargs)

    def _in_either_meaning(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except ValueError:
            return method(np.frombuffer(self.tobytes(), np.uint8).copy(), *args, **kwargs)


def as_value(value: Any) -> Any:
    """Copy what a user's code returned into a column value. The copy guards against code that reuses a buffer."""
    if isinstance(value, dict):
        return map_entries(_copied, value)
    if isinstance(value, FileBytes) and value.origin:
        return type(value).of(np.array(value), value.origin)
    array = np.array(value.asnumpy() if hasattr(value, "asnumpy") else value, order="C")
    if array.dtype.kind == "O":
        if array.size and all(isinstance(item, str) for item in array.flat):  # as pandas holds text
            return array.astype(str)
        raise TypeError(f"A column holds numbers, text, bytes, arrays of them or a dict, but got {value!r:.80}.")
    return array


def map_entries(change: Callable[[Any], Any], value: Any) -> Any:
    """Change what a dict column holds. Its dicts, lists and tuples stay what they are, as in MindSpore."""
    if isinstance(value, dict):
        return {key: map_entries(change, entry) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)([map_entries(change, entry) for entry in value])
    return change(value)


def _copied(entry: Any) -> Any:
    return as_array_if_possible(entry) if isinstance(entry, np.ndarray) or hasattr(entry, "asnumpy") else entry


def as_array_if_possible(entry: Any) -> Any:
    try:
        return np.asarray(as_value(entry))
    except (TypeError, ValueError):  # a dict may carry any Python object
        return entry


def size_in_bytes(row: Any) -> int:
    if isinstance(row, tuple | list):
        return sum(map(size_in_bytes, row))
    return size_in_bytes(list(row.values())) if isinstance(row, dict) else getattr(row, "nbytes", 0)


def positions(who: str, columns: Sequence[str], wanted: Sequence[str]) -> list[int]:
    for name in wanted:
        if name not in columns:
            raise RuntimeError(f"{who} needs the column '{name}', but the dataset has only {list(columns)}.")
    return [columns.index(name) for name in wanted]


def distinct(who: str, columns: list[str]) -> list[str]:
    if len(set(columns)) < len(columns):
        raise RuntimeError(f"{who} would give two columns one name: {columns}. Use rename() on one of them.")
    return columns


class Rewiring:
    """Where the outputs of a function go in a row: in place of its inputs if they are as many, and first if not."""

    def __init__(self, who: str, columns: list[str], inputs: list[str], outputs: list[str] | None) -> None:
        self.who, self.outputs = who, outputs or inputs
        self.inputs = positions(who, columns, inputs)
        self._others = [k for k in range(len(columns)) if k not in self.inputs]
        self.columns = distinct(who, list(self.merge(columns, self.outputs)))

    def merge(self, row: Sequence[Any], results: Sequence[Any]) -> Row:
        if len(results) != len(self.outputs):
            raise RuntimeError(
                f"{self.who} needs {len(self.outputs)} values for the columns {self.outputs}, but got {len(results)}. "
                "Return a tuple, and name each of its values in 'output_columns'."
            )
        if len(results) != len(self.inputs):
            return (*results, *[row[k] for k in self._others])
        merged = list(row)
        for k, result in zip(self.inputs, results, strict=True):
            merged[k] = result
        return tuple(merged)


def by_key(column: str, values: Sequence[Any]) -> dict[Any, list[Any]]:
    """Turn the dicts of one column into a dict of lists."""
    if any(not isinstance(value, dict) or value.keys() != values[0].keys() for value in values):
        raise RuntimeError(f"batch needs every dict of column '{column}' to have the keys {list(values[0])}.")
    return {key: [value[key] for value in values] for key in values[0]}


def _stack_entries(name: str, entries: list[Any]) -> Any:
    if isinstance(entries[0], dict):
        return stack(name, entries)
    arrays = [as_array_if_possible(entry) for entry in entries]
    return stack(name, arrays) if all(isinstance(array, np.ndarray) for array in arrays) else entries


def stack(column: str, values: Sequence[Any]) -> Any:
    """Join the values of one column along a new first axis."""
    first = values[0]
    if isinstance(first, dict):
        return {key: _stack_entries(f"{column}.{key}", entries) for key, entries in by_key(column, values).items()}
    for value in values:
        if value.shape != first.shape:
            raise RuntimeError(
                f"batch needs one shape in column '{column}', but got {first.shape} and {value.shape}. "
                "Resize the values, or use padded_batch()."
            )
        if value.dtype != first.dtype and not (value.dtype.kind == first.dtype.kind in "US"):
            raise RuntimeError(f"batch needs one dtype in column '{column}', but got {first.dtype} and {value.dtype}.")
    return np.array(values)


def pad_end(value: np.ndarray, shape: Sequence[int | None], fill: Any) -> np.ndarray:
    """Pad or cut each axis to its length in `shape`; None keeps the length."""
    if value.ndim == 0:
        return value
    if len(shape) != value.ndim:
        raise RuntimeError(f"Padding to {list(shape)} needs a value with {len(shape)} axes, but got {value.shape}.")
    lengths = [have if want is None or want < 0 else want for have, want in zip(value.shape, shape, strict=True)]
    padding = np.zeros((), value.dtype) if fill is None else like(value, fill)
    padded = np.full(lengths, padding, np.result_type(value, padding))
    kept = tuple(slice(min(pair)) for pair in zip(value.shape, lengths, strict=True))
    padded[kept] = value[kept]
    return padded


def like(value: np.ndarray, constant: Any) -> np.ndarray:
    """Give `constant` the type of `value`. Text is not cut to the width of `value`."""
    array = np.asarray(constant)
    if is_text(array) != is_text(value):
        raise RuntimeError(f"Cannot mix text and numbers: got {constant!r} for a column of {value.dtype}.")
    return array.astype(value.dtype.kind if is_text(value) else value.dtype)


def is_text(value: np.ndarray) -> bool:
    return value.dtype.kind in "US"
