"""Errors and warnings that point at the user's code."""

from __future__ import annotations

import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

from sporax._src.core.state import changed, state

_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_HIDDEN_PACKAGES = frozenset({"jax", "jaxlib", "contextlib", "runpy"})
_warned: set[str] = set()


class SporaxWarning(UserWarning):
    """The category of every warning that Sporax gives."""


class Uncapturable(BaseException):
    """The code being captured cannot become a graph, and must run eagerly.

    Not an Exception, so that a user's `except Exception` lets it through.
    """

    def __init__(self, reason: str, location: tuple[str, int] | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location or user_location()
        self.cells = state.cells
        if state.scope is not None:
            state.scope.root.failure = state.scope.root.failure or self  # a bare `except` may still swallow it


def is_internal(frame: FrameType) -> bool:
    """Tell whether a frame belongs to Sporax or to what runs beneath it."""
    if frame.f_code.co_filename.startswith(_PACKAGE):
        return True
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _HIDDEN_PACKAGES or package == "sporax"


def user_location() -> tuple[str, int]:
    """Return the file and line of the innermost frame that is the user's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_internal(frame):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def warn_once(message: str, location: tuple[str, int] | None = None) -> None:
    """Warn at the user's line, unless this process has already said the same."""
    if message not in _warned:
        _warned.add(message)
        warnings.warn_explicit(message, SporaxWarning, *(location or user_location()))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or nothing."""
    by_folded = {other.lower(): other for other in known if not other.startswith("_") and other != name}
    nearest = difflib.get_close_matches(name.lower(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def _steps(traceback: TracebackType | None) -> list[TracebackType]:
    steps = []
    while traceback is not None:
        steps.append(traceback)
        traceback = traceback.tb_next
    return steps


def last_step(error: BaseException) -> TracebackType:
    """Return the entry of a caught exception's traceback that raised it."""
    return _steps(error.__traceback__)[-1]


def raised_in(error: BaseException) -> FrameType:
    """Return the frame that raised a caught exception."""
    return last_step(error).tb_frame


def location_of(error: BaseException) -> tuple[str, int]:
    """Return the file and line of the innermost frame of a traceback that is the user's."""
    step = next((step for step in reversed(_steps(error.__traceback__)) if not is_internal(step.tb_frame)), None)
    return user_location() if step is None else (step.tb_frame.f_code.co_filename, step.tb_lineno)


def shows_all_frames() -> bool:
    """Tell whether the user asked for whole tracebacks."""
    return os.environ.get("SPORAX_TRACEBACK") == "full"


def hide_internal_frames(error: BaseException) -> None:
    """Leave only the user's frames in a traceback."""
    if shows_all_frames():
        return
    kept = None
    for step in reversed(_steps(error.__traceback__)):
        if not is_internal(step.tb_frame):
            kept = TracebackType(kept, step.tb_frame, step.tb_lasti, step.tb_lineno)
    error.__traceback__ = kept


def show_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Print an uncaught exception and its causes with only the user's frames. This is a `sys.excepthook`."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        hide_internal_frames(link)
        link = link.__cause__ or link.__context__
    first = error.__traceback__
    command = getattr(sys.modules.get("sporax._src.cli.main"), "main", None)
    if command and first and first.tb_frame.f_globals.get("main") is command and not shows_all_frames():
        error.__traceback__ = first.tb_next  # the `sporax` executable itself
    sys.__excepthook__(kind, error, error.__traceback__)


def cell_path(cells: tuple[Any, ...]) -> str:
    """Name the innermost of nested Cells, as in `backbone.layer2.conv1 (Conv2d)`."""
    innermost = cells[-1]
    with_names = (name for outer in cells for name, cell in outer.cells_and_names() if cell is innermost)
    with changed(observer=None):
        path = next(with_names, "")
    return f"{path} ({type(innermost).__name__})" if path else type(innermost).__name__


def add_line(error: BaseException, line: str) -> None:
    """Lengthen the message of an exception that Sporax raised."""
    if len(error.args) == 1 and isinstance(error.args[0], str) and not isinstance(error, KeyError):
        error.args = (f"{error.args[0]}\n{line}",)
    else:
        error.add_note(line)


def point_at_user(error: BaseException) -> None:
    """Name the Cell that an exception is leaving, once, and hide our frames."""
    if state.cells and not getattr(error, "_sporax_located", False):
        vars(error)["_sporax_located"] = True
        line = f"In the Cell {cell_path(state.cells)}."
        if is_internal(raised_in(error)):
            add_line(error, line)
        else:
            error.add_note(line)  # the message of a user's own exception stays as they wrote it
    if state.cells or state.scope is None:
        hide_internal_frames(error)
