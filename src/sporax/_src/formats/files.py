"""Writing a file so that it is either whole or as it was before."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sporax._src.core.checks import describe, name_of


def as_path(who: Any, name: str, x: Any, suffix: str = "") -> Path:
    """Return a path given as a string or a `Path`, with `suffix` added unless it is there."""
    if not isinstance(x, str | os.PathLike):
        raise TypeError(f"{name_of(who)} needs '{name}' to be a path, but got {describe(x)}.")
    text = os.path.expanduser(x)
    return Path(text if text.lower().endswith(suffix) else text + suffix).absolute()


def _flush(path: Path, access: int) -> None:
    descriptor = os.open(path, access)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path`, in one step, once all of it is on the disk."""
    target = path.resolve()  # a link keeps pointing at the file
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        yield draft
        _flush(draft, os.O_RDWR)  # Windows flushes only through a descriptor that can write
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write '{path}', so it stays as it was: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Windows and some file systems cannot flush a folder
        _flush(target.parent, os.O_RDONLY)
