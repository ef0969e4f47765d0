"""The safetensors format. Its metadata carries our version, a checksum, and what the format has no place for."""

from __future__ import annotations

import json
import zlib
from pathlib import Path

import numpy as np

from sporax._src.train.checkpoints.snapshot import Snapshot, raw_bytes, require_known_version

VERSION = 1
_EXTRAS, _CHECKSUM = "sporax", "sporax_crc32"


def _checksum(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> str:
    outline = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    crc = zlib.crc32(json.dumps([metadata, outline], sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(raw_bytes(arrays[name]), crc)
    return str(crc)


def write(path: Path, snapshot: Snapshot, crc_trailer: bool = False) -> None:
    """Write a file that any reader of safetensors opens."""
    import safetensors.numpy

    arrays = {name: np.asarray(x, order="C") for name, x in snapshot.entries.items() if not isinstance(x, str)}
    strings = {name: x for name, x in snapshot.entries.items() if isinstance(x, str)}
    extras = {"version": VERSION, "order": list(snapshot.entries), "strings": strings, "notes": snapshot.notes}
    metadata = {"format": "ms", _EXTRAS: json.dumps(extras)}
    try:
        content = safetensors.numpy.save(arrays, metadata | {_CHECKSUM: _checksum(arrays, metadata)})
    except safetensors.SafetensorError as error:
        raise TypeError(f"save_checkpoint cannot use the safetensors format here; use 'ckpt'. {error}") from None
    path.write_bytes(content)


def read(path: Path) -> Snapshot:
    """Read any safetensors file. A fault is a ValueError that gives the reason alone."""
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = dict(file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: a type that NumPy lacks
        raise ValueError(str(error)) from None
    if _EXTRAS not in metadata and _CHECKSUM not in metadata:
        return Snapshot(dict(arrays))
    if metadata.pop(_CHECKSUM, None) != _checksum(arrays, metadata):
        raise ValueError("its checksum is wrong, so it was damaged or edited after it was written")
    extras = json.loads(metadata[_EXTRAS])
    require_known_version(extras["version"], VERSION)
    entries = arrays | extras["strings"]
    return Snapshot({name: entries[name] for name in extras["order"]}, extras["notes"])
