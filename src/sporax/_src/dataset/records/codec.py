"""How one MindRecord row is stored: scalars in a MessagePack map (the raw part), bytes and arrays in a blob."""

import re
from numbers import Integral, Real
from typing import Any

import msgpack
import numpy as np

_NUMBERS = ("int32", "int64", "float32", "float64")
_NO_BLOB = bytes(4)
_NO_SCALARS = {"id": 0}
_PLACES = np.arange(8)


def pack_integers(values: np.ndarray) -> bytes:
    """A count, a 2-bit code for each value's width (1, 2, 4 or 8 bytes), then the values at those widths."""
    wide = values.astype("<i8").ravel()
    magnitudes = np.where(wide < 0, ~wide, wide)
    codes = np.searchsorted([2**7, 2**15, 2**31], magnitudes, side="right")
    quads = np.pad(codes, (0, -len(codes) % 4)).reshape(-1, 4) @ [64, 16, 4, 1]
    content = wide.view(np.uint8).reshape(-1, 8)[(1 << codes)[:, np.newaxis] > _PLACES]
    return len(wide).to_bytes(4, "big") + quads.astype(np.uint8).tobytes() + content.tobytes()


def unpack_integers(packed: bytes | memoryview) -> np.ndarray:
    count = int.from_bytes(packed[:4], "big")
    start = 4 + (count + 3) // 4
    if start + count > len(packed):
        raise ValueError(f"an array claims {count} integers in {len(packed)} bytes")
    quads = np.frombuffer(packed[4:start], np.uint8)
    content = np.frombuffer(packed[start:], np.uint8)
    widths = 1 << ((quads[:, np.newaxis] >> np.array([6, 4, 2, 0])) & 3).ravel()[:count]
    if widths.sum() != len(content):
        raise ValueError(f"an array of integers needs {widths.sum()} bytes, but has {len(content)}")
    cells = np.zeros((count, 8), np.uint8)
    cells[widths[:, np.newaxis] > _PLACES] = content
    unused_bits = 64 - 8 * widths
    return cells.view("<i8").ravel() << unused_bits >> unused_bits  # extends the sign


class Codec:
    """Encodes and decodes the rows of one schema."""

    def __init__(self, schema: Any, blob_fields: Any = None, packs_integers: bool = True) -> None:
        if not isinstance(schema, dict) or not schema:
            raise ValueError(f"A MindRecord schema must be a dict of one field or more, but got {schema!r}.")
        self.schema = {name: _checked_field(name, schema[name]) for name in sorted(schema, key=str)}
        blobs = [name for name, field in self.schema.items() if "shape" in field or field["type"] == "bytes"]
        if blob_fields is not None and sorted(blob_fields) != blobs:
            raise ValueError(f"The schema has the blob fields {blobs}, but lists {blob_fields}.")
        self.blob_fields: list[str] = blob_fields or blobs
        self.scalar_fields = [name for name in self.schema if name not in blobs]
        self._packs_integers = packs_integers

    def _is_packed(self, name: str) -> bool:
        return self._packs_integers and self.schema[name]["type"].startswith("int")

    def encode(self, row: dict[str, Any]) -> tuple[dict[str, Any], bytes, bytes, int]:
        """The row's scalars, its raw part, its blob, and the bytes that packing integers saved."""
        if missing := [name for name in self.schema if name not in row]:
            raise ValueError(f"it lacks the fields {missing}")
        scalars = {name: _scalar(name, self.schema[name]["type"], row[name]) for name in self.scalar_fields}
        parts, saved = [], 0
        for name in self.blob_fields:
            if self.schema[name]["type"] == "bytes":
                parts.append(_bytes(name, row[name]))
            else:
                array = _array(name, self.schema[name], row[name])
                parts.append(pack_integers(array) if self._is_packed(name) else array.tobytes())
                saved += array.nbytes - len(parts[-1])
        if len(parts) > 1:
            parts = [piece for part in parts for piece in (len(part).to_bytes(8, "big"), part)]
        return scalars, msgpack.packb(scalars or _NO_SCALARS), b"".join(parts) if parts else _NO_BLOB, saved

    def decode_scalars(self, raw: bytes) -> dict[str, Any]:
        stored = msgpack.unpackb(raw)
        if not isinstance(stored, dict) or not stored.keys() >= set(self.scalar_fields):
            raise ValueError(f"it lacks some of the fields {self.scalar_fields}")
        return {name: _scalar(name, self.schema[name]["type"], stored[name]) for name in self.scalar_fields}

    def decode_blob(self, blob: bytes, wanted: list[str]) -> dict[str, Any]:
        values, rest = {}, memoryview(blob)
        for name in self.blob_fields:
            part = rest
            if len(self.blob_fields) > 1:
                end = 8 + int.from_bytes(rest[:8], "big")
                if end > len(rest) or (name == self.blob_fields[-1] and end < len(rest)):
                    raise ValueError(f"the field '{name}' claims {end} bytes, and {len(rest)} are left")
                part, rest = rest[8:end], rest[end:]
            if name in wanted:
                values[name] = self._decode_part(name, part)
        return values

    def _decode_part(self, name: str, part: memoryview) -> Any:
        field = self.schema[name]
        if field["type"] == "bytes":
            return bytes(part)
        flat = unpack_integers(part) if self._is_packed(name) else np.frombuffer(part, field["type"])
        return flat.astype(field["type"]).reshape(field["shape"])


def _checked_field(name: Any, field: Any) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f"The name of a MindRecord field may have only letters, digits and _, but got {name!r}.")
    if isinstance(field, dict) and field.keys() == {"type"} and field["type"] in (*_NUMBERS, "string", "bytes"):
        return dict(field)
    if isinstance(field, dict) and field.keys() == {"type", "shape"} and field["type"] in _NUMBERS:
        shape = field["shape"]
        is_shape = isinstance(shape, list | tuple) and all(isinstance(n, Integral) and int(n) >= -1 for n in shape)
        if is_shape and list(shape).count(-1) <= 1:
            return {"shape": [int(length) for length in shape], "type": field["type"]}
    raise ValueError(
        f"The MindRecord field '{name}' needs a 'type' of string, bytes or {', '.join(_NUMBERS)}, "
        f"and only numbers may have a 'shape', with at most one -1, but got {field!r}."
    )


def _scalar(name: str, kind: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if kind == "string" and isinstance(value, str):
        return value
    if kind.startswith("float") and isinstance(value, Real):
        return float(value)
    if kind.startswith("int") and isinstance(value, int) and np.iinfo(kind).min <= value <= np.iinfo(kind).max:
        return int(value)
    raise ValueError(f"the field '{name}' needs one {kind}, but got {value!r:.80}")


def _bytes(name: str, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and (value.dtype.kind == "S" or value.dtype == np.uint8):
        return value.tobytes()
    if not isinstance(value, bytes | bytearray | memoryview):
        raise ValueError(f"the field '{name}' needs bytes, but got {value!r:.80}")
    return bytes(value)


def _array(name: str, field: dict[str, Any], value: Any) -> np.ndarray:
    array, kind = np.asarray(value), field["type"]
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the field '{name}' needs an array of numbers, but got {value!r:.80}")
    if kind.startswith("int") and array.size:
        limits = np.iinfo(kind)
        if not limits.min <= array.min().item() <= array.max().item() <= limits.max:
            raise ValueError(f"the field '{name}' has values that do not fit in {kind}")
    try:
        return array.astype(kind).reshape(field["shape"])
    except ValueError:
        raise ValueError(f"the field '{name}' needs the shape {field['shape']}, but got {array.shape}") from None
