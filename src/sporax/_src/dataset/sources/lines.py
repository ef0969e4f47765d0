"""The one place where text files are decoded."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and what `surrogateescape` makes of a byte that is not UTF-8
GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: Path) -> Iterator[str]:
    """Give each line with "\\n" for its ending. The file is UTF-8, or what its byte order mark says, maybe gzipped."""
    number = 0
    with open(path, "rb") as raw:
        try:
            file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            encoding = next((name for mark, name in _MARKS if file.peek(4).startswith(mark)), "utf-8")
            for number, line in enumerate(io.TextIOWrapper(file, encoding, "surrogateescape"), 1):
                if bad := _NOT_TEXT.search(line):
                    byte = ord(bad[0]) & 0xFF
                    raise problem(path, number, f"the byte 0x{byte:02x} is not UTF-8 text. Save the file as UTF-8.")
                yield line.lstrip("\ufeff")  # joining files leaves a mark where each one began
        except (UnicodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise problem(path, number + 1, f"the file is damaged ({error}).") from None


def problem(path: Path, line: int, cause: str) -> RuntimeError:
    return RuntimeError(f"'{path}', line {line}: {cause}")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise problem(path, first_line + error.lineno - 1, f"this is not JSON ({error.msg}).") from None
    except RecursionError:
        raise problem(path, first_line, "the JSON is nested too deeply.") from None


def read_json(path: Path) -> Any:
    return parse_json("".join(read_lines(path)), path)
