"""What a check reports."""

from __future__ import annotations

from typing import Literal, NamedTuple

Kind = Literal["name", "ascend", "arguments", "undefined", "import", "library", "package", "syntax"]
# Who must act: Sporax lacks what MindSpore has, the project has a fault of its own, or the machine lacks something.
Cause = Literal["sporax", "project", "machine"]

HEADINGS: dict[Kind, str] = {
    "name": "Missing names",
    "ascend": "Ascend-only names",
    "arguments": "Wrong calls",
    "undefined": "Undefined names",
    "import": "Broken imports",
    "library": "Removed library names",
    "package": "Missing packages",
    "syntax": "Unreadable files",
}


class Finding(NamedTuple):
    """A line of a file that fails when it is reached."""

    line: int
    kind: Kind
    name: str
    cause: Cause
    message: str
