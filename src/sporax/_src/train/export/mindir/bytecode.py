"""Reading StableHLO's portable bytecode: MLIR's container, with the operations, attributes and types of VHLO.

Files of version 1 hold it. jaxlib has a reader too, but promises it for some years only.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import ml_dtypes
import numpy as np

from sporax._src.core.ir import Shape

T = TypeVar("T")

_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _OPERATIONS, _PROPERTIES = 0, 1, 2, 3, 4, 8  # the sections
_HAS_ATTRIBUTES, _HAS_RESULTS, _HAS_OPERANDS, _HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = 1, 2, 4, 16, 32, 64
_COMPLEX_TYPE, _TENSOR_TYPE = 1, 20
_ELEMENT_TYPES: dict[int, Any] = {
    0: np.bool_, 2: ml_dtypes.bfloat16, 3: np.float16, 4: np.float32, 5: np.float64, 11: np.int8, 12: np.int16,
    13: np.int32, 14: np.int64, 16: np.uint8, 17: np.uint16, 18: np.uint32, 19: np.uint64,
}  # fmt: skip
_LIST, _DICTIONARY, _FLOAT, _INTEGER, _STRING, _TENSOR, _TYPE = 1, 6, 8, 9, 14, 15, 17  # any other is an enumeration


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype


@dataclass
class Block:
    """Values are numbered. A block sees those of the blocks around it, unless it is a function's."""

    arguments: list[int]
    types: list[int]
    operations: list[Operation]


@dataclass
class Operation:
    name: str  # without the dialect and the version
    properties: bytes
    extras: int | None  # the attribute that is a dictionary of further ones
    operands: list[int]
    results: list[int]
    types: list[int]
    blocks: list[Block]


class _Bytes:
    def __init__(self, content: bytes) -> None:
        self.content, self.at = content, 0

    def __bool__(self) -> bool:
        return self.at < len(self.content)

    def take(self, count: int) -> bytes:
        self.at += count
        return self.content[self.at - count : self.at]

    def number(self) -> int:
        """The trailing zeros of the first byte count the bytes that follow."""
        first = self.content[self.at]
        if not first:
            return int.from_bytes(self.take(9)[1:], "little")
        count = (first & -first).bit_length()
        return int.from_bytes(self.take(count), "little") >> count

    def signed(self) -> int:
        found = self.number()
        return (found >> 1) ^ -(found & 1)

    def flagged(self) -> tuple[int, int]:
        return divmod(self.number(), 2)

    def several(self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.number())]

    def blob(self) -> bytes:
        return self.take(self.number())

    def section(self) -> tuple[int, _Bytes]:
        is_aligned, kind = divmod(self.take(1)[0], 128)
        size = self.number()
        if is_aligned:
            alignment = self.number()
            self.take(-self.at % alignment)
        return kind, _Bytes(self.take(size))


class Module:
    """A file's functions by name. Attributes and types are decoded when they are asked for."""

    def __init__(self, content: bytes) -> None:
        file = _Bytes(content[content.index(b"\0", 5) + 1 :])  # after the magic, the version and the producer's name
        sections = dict(iter(lambda: file.section() if file else None, None))
        strings = sections[_STRINGS]
        self._strings = [strings.take(size)[:-1] for size in strings.several(strings.number)[::-1]]
        self._names = self._operation_names(sections[_DIALECTS])
        sizes, entries = sections[_ENTRY_SIZES], []
        attribute_count, _ = sizes.number(), sizes.number()
        while sizes:
            sizes.number()  # the dialect
            entries += [sections[_ENTRIES].take(size) for size, _ in sizes.several(sizes.flagged)]
        self._attributes, self._types = entries[:attribute_count], entries[attribute_count:]
        self._properties = sections[_PROPERTIES].several(sections[_PROPERTIES].blob)
        (module,) = self._block(sections[_OPERATIONS], 0, 0).operations
        self.functions = {
            self.properties(each)[3]: each.blocks[0] for each in module.blocks[0].operations if each.name == "func"
        }

    def _operation_names(self, section: _Bytes) -> list[str]:
        for _ in range(section.number()):
            if section.flagged()[1]:
                section.section()  # the dialect's version
        section.number()
        names = []
        while section:
            section.number()
            names += [self._strings[place].decode() for place, _ in section.several(section.flagged)]
        return [name[:-3] if name[-3:-1] == "_v" else name for name in names]

    def _block(self, source: _Bytes, first: int, end: int) -> Block:
        """Read a block whose own values are numbered from `first` up to `end`."""
        count, has_arguments = source.flagged()
        types = []
        if has_arguments:
            for _ in range(source.number()):
                kind, has_location = source.flagged()
                types.append(kind)
                if has_location:
                    source.number()
            if source.take(1)[0]:
                _skip_use_orders(source, len(types))
        block = Block(list(range(first, first + len(types))), types, [])
        first += len(types)
        for _ in range(count):
            block.operations.append(self._operation(source, first, end))
            first += len(block.operations[-1].results)
        return block

    def _operation(self, source: _Bytes, first: int, end: int) -> Operation:
        name, mask, _ = self._names[source.number()], source.take(1)[0], source.number()
        extras = source.number() if mask & _HAS_ATTRIBUTES else None
        properties = self._properties[source.number()] if mask & _HAS_PROPERTIES else b""
        types = source.several(source.number) if mask & _HAS_RESULTS else []
        operands = source.several(source.number) if mask & _HAS_OPERANDS else []
        if mask & _HAS_USE_ORDERS:
            _skip_use_orders(source, len(types))
        blocks = []
        if mask & _HAS_REGIONS:
            count, is_isolated = source.flagged()
            inner, start = (source.section()[1], 0) if is_isolated else (source, end)
            for _ in range(count):
                inner.number()  # the number of blocks, which is one
                blocks.append(self._block(inner, start, start + inner.number()))
        return Operation(name, properties, extras, operands, list(range(first, first + len(types))), types, blocks)

    def properties(self, operation: Operation) -> list[Any]:
        """Return an operation's own attributes, in the alphabetical order of their names."""
        source, found = _Bytes(operation.properties), list[Any]()
        while source:
            place = source.number()
            found.append(None if operation.name == "func" and len(found) != 3 else self.attribute(place))
        return found

    def type(self, place: int) -> Any:
        """Return a TensorType or an element type."""
        source = _Bytes(self._types[place])
        code = source.number()
        if code == _TENSOR_TYPE:
            return TensorType(tuple(source.several(source.signed)), self.type(source.number()))
        if code == _COMPLEX_TYPE:
            return np.result_type(self.type(source.number()), np.complex64)
        return np.dtype(_ELEMENT_TYPES[code]) if code in _ELEMENT_TYPES else None

    def attribute(self, place: int) -> Any:
        """Return an attribute as a Python value or an array."""
        source = _Bytes(self._attributes[place])
        code = source.number()
        if code == _LIST:
            return list(map(self.attribute, source.several(source.number)))
        if code == _DICTIONARY:
            return dict(source.several(lambda: (self.attribute(source.number()), self.attribute(source.number()))))
        if code in (_INTEGER, _FLOAT):
            return source.take(1)[0] if self.type(source.number()).itemsize == 1 else source.signed()
        if code == _STRING:
            return self._strings[source.number()].decode(errors="replace")
        if code == _TENSOR:
            return _array(self.type(source.number()), source.blob())
        return self.type(source.number()) if code == _TYPE else source.number()

    def extras(self, operation: Operation, key: str) -> Any:
        """Return one of an operation's further attributes, which are in a dictionary of MLIR's own."""
        source = _Bytes(self._attributes[operation.extras or 0])
        source.number()
        for name, value in source.several(lambda: (_Bytes(self._attributes[source.number()]), source.number())):
            name.number()
            if self._strings[name.number()].decode() == key:
                return self.attribute(value)
        raise KeyError(key)


def _skip_use_orders(source: _Bytes, values: int) -> None:
    for _ in range(source.number() if values > 1 else 1):
        for _ in range(values > 1):
            source.number()
        for _ in range(source.flagged()[0]):
            source.number()


def _array(kind: TensorType, content: bytes) -> np.ndarray:
    """One element stands for all if they are equal. Bools may be packed into bits."""
    size = math.prod(kind.shape)
    if kind.dtype == np.bool_:
        raw = np.frombuffer(content, np.uint8)
        is_packed = len(raw) != size and content not in (b"\0", b"\xff")
        flat = np.unpackbits(raw, count=size, bitorder="little") != 0 if is_packed else raw != 0
    else:
        flat = np.frombuffer(content, kind.dtype)
    return flat.reshape(kind.shape) if flat.size == size else np.broadcast_to(flat[0], kind.shape)
