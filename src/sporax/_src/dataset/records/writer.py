"""Writing MindRecord files. They keep a hidden name until `commit`, so a failed run leaves the old files whole."""

import itertools
import json
import os
import secrets
import sqlite3
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporax._src.core.checks import require_choice, require_type
from sporax._src.core.typing import PathLike
from sporax._src.dataset import arguments
from sporax._src.dataset.records.codec import Codec
from sporax._src.dataset.records.reader import LENGTH_BYTES, RecordSet

__all__ = ["FileWriter"]

_LOCATION_COLUMNS = [
    "ROW_ID",
    "PAGE_ID_RAW",
    "PAGE_OFFSET_RAW",
    "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID",
    "PAGE_ID_BLOB",
    "PAGE_OFFSET_BLOB",
    "PAGE_OFFSET_BLOB_END",
]
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "NUMERIC", "float64": "NUMERIC", "string": "TEXT"}


def _index_path(path: Path) -> Path:
    return path.with_name(path.name + ".db")


def _framed(content: bytes) -> bytes:
    return len(content).to_bytes(LENGTH_BYTES, "little") + content


class _ShardWriter:
    """Fills one blob page at a time. The raw parts of its rows wait in memory until the page is full."""

    def __init__(self, path: Path, shard_id: int, header_size: int, page_size: int, indexed: dict[str, str]) -> None:
        self.path, self.shard_id, self.header_size, self.page_size = path, shard_id, header_size, page_size
        self.pages: list[dict[str, Any]] = []
        self.rows = self._groups = self._raw_size = 0
        self._blob_page: dict[str, Any] | None = None
        self._raw_page: dict[str, Any] | None = None
        self._waiting: list[tuple[bytes, int, int, list[Any]]] = []
        self._indexed = indexed
        self._draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        self._draft.touch(exist_ok=False)
        self._index = sqlite3.connect(_index_path(self._draft), check_same_thread=False)
        self.discard = weakref.finalize(self, _remove, os.getpid(), self._index, self._draft)
        self._create_tables()

    def _create_tables(self) -> None:
        columns = [f"{name} INT NOT NULL" for name in _LOCATION_COLUMNS]
        columns += [
            f'INC_{k} INT, "{name}_0" {_SQL_TYPES[kind]}' for k, (name, kind) in enumerate(self._indexed.items())
        ]
        keys = ["ROW_ID", *(f"INC_{k}" for k in range(len(self._indexed)))]
        self._index.execute("PRAGMA journal_mode = OFF")
        self._index.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({', '.join(keys)}))")
        self._index.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        self._index.execute("INSERT INTO SHARD_NAME VALUES(?)", [self.path.name])

    def _new_page(self, kind: str) -> dict[str, Any]:
        is_blob = kind == "BLOB_DATA"
        self.pages.append(
            {
                "end_row_id": self.rows * is_blob,
                "page_id": len(self.pages),
                "page_size": 0,
                "page_type": kind,
                "page_type_id": self._groups
                if is_blob
                else self._raw_page["page_type_id"] + 1
                if self._raw_page
                else 0,
                "row_group_ids": [{"id": 0, "offset": 0}] * is_blob,
                "shard_id": self.shard_id,
                "start_row_id": self.rows * is_blob,
            }
        )
        return self.pages[-1]

    def _append(self, page: dict[str, Any], content: bytes) -> int:
        offset = page["page_size"]
        with open(self._draft, "r+b") as file:
            file.seek(self.header_size + page["page_id"] * self.page_size + offset)
            file.write(content)
        page["page_size"] += len(content)
        return offset

    def add(self, scalars: dict[str, Any], raw: bytes, blob: bytes) -> None:
        raw, blob = _framed(raw), _framed(blob)
        used = self._blob_page["page_size"] if self._blob_page else 0
        if max(used + len(blob), self._raw_size + len(raw)) > self.page_size:
            self._end_group()
        page = self._blob_page = self._blob_page or self._new_page("BLOB_DATA")
        start = self._append(page, blob)
        self._waiting.append((raw, start, start + len(blob), [scalars[name] for name in self._indexed]))
        self._raw_size += len(raw)
        self.rows = page["end_row_id"] = self.rows + 1

    def _end_group(self) -> None:
        if self._blob_page is None:
            return
        if self._raw_page is None or self._raw_page["page_size"] + self._raw_size > self.page_size:
            self._raw_page = self._new_page("RAW_DATA")
        offset = self._append(self._raw_page, b"".join(raw for raw, *_ in self._waiting))
        self._raw_page["row_group_ids"].append({"id": self._groups, "offset": offset})
        entries = []
        for row, (raw, start, end, values) in enumerate(self._waiting, self._blob_page["start_row_id"]):
            in_raw_page = [self._raw_page["page_id"], offset, offset + len(raw)]
            in_blob_page = [self._groups, self._blob_page["page_id"], start, end]
            entries.append([row, *in_raw_page, *in_blob_page, *(cell for value in values for cell in (0, value))])
            offset += len(raw)
        self._index.executemany(f"INSERT INTO INDEXES VALUES({', '.join('?' * len(entries[0]))})", entries)
        self._blob_page, self._waiting, self._raw_size = None, [], 0
        self._groups += 1

    def finish(self, header: dict[str, Any]) -> None:
        self._end_group()
        header = header | {"page": self.pages or None, "shard_id": self.shard_id}
        content = _framed(json.dumps(header, separators=(",", ":")).encode())
        if len(content) > self.header_size:
            raise RuntimeError(f"FileWriter needs a header of {len(content)} bytes. Call set_header_size with more.")
        with open(self._draft, "r+b") as file:
            file.write(content)
            file.truncate(max(self.header_size, file.seek(0, os.SEEK_END)))
            os.fsync(file.fileno())
        self._index.commit()
        self._index.close()

    def publish(self) -> None:
        _index_path(self._draft).replace(_index_path(self.path))
        self._draft.replace(self.path)


def _remove(owner: int, index: sqlite3.Connection, draft: Path) -> None:
    if os.getpid() == owner:
        index.close()  # Windows removes no file that is open
        for path in draft, _index_path(draft):
            path.unlink(missing_ok=True)


class FileWriter:
    """Write rows to MindRecord files: call `add_schema`, then `write_raw_data` any number of times, then `commit`.

    The files get their names only at `commit`, each with an index beside it that ends in `.db`.

    Args:
        shard_num: The number of files. With several, each has its number after `file_name`.
        overwrite: Replace files that exist. Otherwise they are a RuntimeError.

    Example:
        >>> writer = ms.mindrecord.FileWriter("rows.mindrecord")
        >>> _ = writer.add_schema({"label": {"type": "int32"}, "ids": {"type": "int64", "shape": [-1]}})
        >>> writer.write_raw_data([{"label": 1, "ids": np.array([4, 5, 6])}])
        >>> writer.commit()
        >>> next(ds.MindDataset("rows.mindrecord").create_dict_iterator())["ids"].tolist()
        [4, 5, 6]
    """

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        path = arguments.path(self, "file_name", file_name)
        count = arguments.integer(self, "shard_num", 1 if shard_num is None else shard_num, 1, 1000)
        digits = len(str(count - 1))
        self._paths = [path] if count == 1 else [path.with_name(f"{path.name}{k:0{digits}}") for k in range(count)]
        self._overwrite = require_type(self, "overwrite", overwrite, bool)
        self._header_size, self._page_size = 1 << 24, 1 << 25
        self._codec: Codec | None = None
        self._description = ""
        self._index_fields: list[str] | None = None
        self._shards: list[_ShardWriter] = []
        self._next_longer = self._bytes_saved = 0
        self._is_closed = False

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> Self:
        """Return a writer that adds rows to an existing set of files. It copies them, and replaces them at `commit`."""
        existing = RecordSet("open_for_append", file_name)
        header = existing.shards[0].header
        writer = cls(file_name, overwrite=True)
        writer._paths = [shard.path for shard in existing.shards]
        writer._header_size, writer._page_size = header["header_size"], header["page_size"]
        writer.add_schema(existing.schema, header["schema"][0].get("desc"))
        writer._index_fields = [field["index_field"] for field in header.get("index_fields") or []]
        for source, target in zip(existing.shards, writer._open(), strict=True):
            for row in range(len(source)):
                target.add(*writer._encode(row, source.read(row, existing.fields)))
        return writer

    def _require_unopened(self, method: str) -> None:
        if self._shards:
            raise RuntimeError(f"FileWriter needs {method} to be called before any row is written.")

    def _schema(self) -> Codec:
        if self._codec is None:
            raise RuntimeError("FileWriter needs add_schema to be called first.")
        return self._codec

    def add_schema(self, content: dict[str, dict[str, Any]], desc: str | None = None) -> int:
        """Declare the fields, as in `{"label": {"type": "int32"}, "mask": {"type": "int64", "shape": [-1]}}`."""
        self._require_unopened("add_schema")
        self._codec, self._description = Codec(content), desc or ""
        return 0

    def add_index(self, index_fields: Sequence[str]) -> None:
        """Choose the scalar fields that MindSpore's index holds. By default it holds them all."""
        self._require_unopened("add_index")
        fields = arguments.column_names(self, "index_fields", index_fields)
        self._index_fields = [
            require_choice(self, "index_fields", name, self._schema().scalar_fields) for name in fields
        ]

    def set_header_size(self, header_size: int) -> None:
        """Set the room for the header, from 16 KiB to 128 MiB."""
        self._require_unopened("set_header_size")
        self._header_size = arguments.integer(self, "header_size", header_size, 1 << 14, 1 << 27)

    def set_page_size(self, page_size: int) -> None:
        """Set the size of a page, from 32 KiB to 256 MiB. No row may be larger."""
        self._require_unopened("set_page_size")
        self._page_size = arguments.integer(self, "page_size", page_size, 1 << 15, 1 << 28)

    def _indexed(self) -> dict[str, str]:
        codec = self._schema()
        names = codec.scalar_fields if self._index_fields is None else self._index_fields
        return {name: codec.schema[name]["type"] for name in names}

    def _open(self) -> list[_ShardWriter]:
        if self._is_closed:
            raise RuntimeError("FileWriter has been committed, or has failed to write. Make a new one.")
        if not self._shards:
            if not self._paths[0].parent.is_dir():
                raise RuntimeError(f"FileWriter cannot find the folder '{self._paths[0].parent}'.")
            for path in self._paths:
                if path.is_dir() or (path.exists() and not self._overwrite):
                    raise RuntimeError(f"FileWriter will not replace '{path}'. Remove it, or pass overwrite=True.")
            sizes = self._header_size, self._page_size
            self._shards = [_ShardWriter(path, k, *sizes, self._indexed()) for k, path in enumerate(self._paths)]
            self._process = os.getpid()
        if self._process != os.getpid():
            raise RuntimeError("FileWriter cannot be shared with a forked process. Give each process its own files.")
        return self._shards

    def open_and_set_header(self) -> None:
        """Begin the files, as the first `write_raw_data` would. Early releases asked for this call."""
        self._open()

    def _encode(self, number: int, row: dict[str, Any]) -> tuple[dict[str, Any], bytes, bytes]:
        try:
            scalars, raw, blob, saved = self._schema().encode(require_type(self, "each row", row, dict))
            if (size := LENGTH_BYTES + max(len(raw), len(blob))) > self._page_size:
                raise ValueError(f"it has {size} bytes, so call set_page_size with at least that")
        except ValueError as error:
            raise ValueError(f"FileWriter cannot write row {number} of this call: {error}.") from None
        self._bytes_saved += saved
        return scalars, raw, blob

    def write_raw_data(self, raw_data: Sequence[dict[str, Any]], parallel_writer: bool = False) -> None:
        """Add rows, divided evenly among the files. If one does not fit the schema, none of them is written."""
        shards = self._open()
        encoded = [self._encode(k, row) for k, row in enumerate(require_type(self, "raw_data", raw_data, list, tuple))]
        each, extra = divmod(len(encoded), len(shards))
        rows = iter(encoded)
        self._is_closed = True  # stays so if the disk fills, so that half a call cannot be committed
        for k, shard in enumerate(shards):
            for row in itertools.islice(rows, each + ((k - self._next_longer) % len(shards) < extra)):
                shard.add(*row)
        self._is_closed = False
        self._next_longer += extra

    def commit(self) -> None:
        """Finish the files and their indexes, and give them their names."""
        shards, codec = self._open(), self._schema()
        self._is_closed = True
        header = {
            "header_size": self._header_size,
            "index_fields": [{"index_field": name, "schema_id": 0} for name in self._indexed()] or None,
            "page_size": self._page_size,
            "compression_size": self._bytes_saved,
            "schema": [{"blob_fields": codec.blob_fields, "desc": self._description, "schema": codec.schema}],
            "shard_addresses": [path.name for path in self._paths],
            "statistics": None,
            "version": "3.0",
        }
        try:
            for shard in shards:
                shard.finish(header)
            for shard in shards:
                shard.publish()
        finally:
            for shard in shards:
                shard.discard()


def _field_for(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, np.ndarray) or (value.dtype.kind in "US" and value.size != 1):
        raise RuntimeError(
            f"save can store numbers, or one string for each row, but column '{name}' has {value!r:.80}."
        )
    if value.dtype.kind in "US":
        return {"type": "string" if value.dtype.kind == "U" else "bytes"}
    narrow, wide = ("float32", "float64") if value.dtype.kind == "f" else ("int32", "int64")
    field = {"type": narrow if np.can_cast(value.dtype, narrow) else wide}
    return field if value.ndim == 0 else {**field, "shape": [-1, *value.shape[1:]]}


def save_rows(rows: Iterable[dict[str, Any]], file_name: Any, num_files: int) -> None:
    writer = FileWriter(file_name, num_files)
    for row in rows:
        if writer._codec is None:
            writer.add_schema({name: _field_for(name, value) for name, value in row.items()}, "mindrecord")
        writer.write_raw_data([row])
    if writer._codec is None:
        raise RuntimeError("save needs a dataset with at least one row.")
    writer.commit()
