"""The subcommand, and its two forms of output."""

from __future__ import annotations

import argparse
import ast
import io
import json
import os
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from pyflakes import checker, messages

from sporax._src.cli.check.findings import HEADINGS, Finding
from sporax._src.cli.check.project import UNREADABLE, Project, parsed, python_files
from sporax._src.cli.check.reading import read

_PYTHON_2 = ("basestring", "long", "raw_input", "unichr", "unicode", "xrange")


def add_command(commands: Any) -> None:
    """Declare the subcommand."""
    parser = commands.add_parser("check", help="predict whether a project runs, without running it")
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", type=Path, help="a folder, or a script with the files that it imports"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(handler=_handle)


def _undefined_names(module: ast.Module, file: Path) -> list[Finding]:
    tests_version = any(getattr(node, "attr", None) in ("PY2", "PY3", "version_info") for node in ast.walk(module))
    found = checker.Checker(module, file.name, builtins=_PYTHON_2 if tests_version else ()).messages
    names = [(x.lineno, x.message_args[0]) for x in found if type(x) is messages.UndefinedName]
    return [Finding(line, "undefined", name, "project", f"'{name}' is not defined.") for line, name in names]


@dataclass
class Report:
    """What some files hold."""

    findings: dict[Path, list[Finding]] = field(default_factory=dict)  # of each file that was checked
    skipped: dict[Path, tuple[int, str]] = field(default_factory=dict)  # the line and the reason
    packages: dict[str, bool] = field(default_factory=dict)  # see `Project`

    def add(self, path: Path) -> None:
        """Check a folder, or a file and the files of its project that it imports."""
        project = Project(path if path.is_dir() else path.parent)
        project.packages, pending = self.packages, list(python_files(path)) if path.is_dir() else [path]
        for file in pending:
            if file in self.findings or file in self.skipped:
                continue
            try:
                module = parsed(file)
                imported, broken = project.follow(file, module)
                with warnings.catch_warnings(action="ignore"):  # of libraries, about the old names that we try
                    self.findings[file] = sorted({*read(module), *broken, *_undefined_names(module, file)})
            except UNREADABLE as error:
                reason = getattr(error, "msg", None) or getattr(error, "strerror", None) or str(error)
                line = getattr(error, "lineno", None) or 1
                if path.is_dir():  # it may be a stray file, which nothing imports
                    self.skipped[file] = line, reason
                else:
                    self.findings[file] = [Finding(line, "syntax", str(file), "project", f"Unreadable: {reason}.")]
            else:
                pending += [] if path.is_dir() else imported

    def listed(self, needed: bool) -> list[str]:
        """Return the packages to install that are certainly needed, or the others."""
        return sorted((name for name, is_needed in self.packages.items() if is_needed == needed), key=str.lower)

    def as_json(self) -> dict[str, Any]:
        """Return what docs/command-line.md describes."""
        return {
            "findings": [{"file": str(file), **x._asdict()} for file, found in self.findings.items() for x in found],
            "packages": self.listed(True),
            "optional_packages": self.listed(False),
            "checked": list(map(str, self.findings)),
            "skipped": [{"file": str(x), "line": line, "reason": why} for x, (line, why) in self.skipped.items()],
        }

    def show(self) -> None:
        """Print a line for each finding, and a summary. Packages are listed once, and not at each import."""
        for file, (line, reason) in self.skipped.items():
            print(f"{file}:{line}: skipped: {reason}", file=sys.stderr)
        found = [(file, x) for file, findings in self.findings.items() for x in findings]
        for file, x in found:
            if x.kind != "package":
                print(f"{file}:{x.line}: {x.message}")
        for title, needed in ("Packages to install", True), ("Packages that only some paths import", False):
            if names := self.listed(needed):
                print(f"{title}: {', '.join(names)}")
        counts = {title: len({x.name for _, x in found if x.kind == kind}) for kind, title in HEADINGS.items()}
        shown = [f"{title}: {count}." for title, count in counts.items() if count or title == HEADINGS["name"]]
        print(*shown, f"Files checked: {len(self.findings)}. Files skipped: {len(self.skipped)}.")


def _handle(arguments: argparse.Namespace) -> int:
    if absent := [path for path in arguments.paths if not path.exists()]:
        print(f"sporax check: no such file or folder: {absent[0]}", file=sys.stderr)
        return 2
    report = Report()
    for path in arguments.paths:
        report.add(Path(os.path.normpath(path)))
    if not report.findings and not report.skipped:
        print(f"sporax check: no Python files in {', '.join(map(str, arguments.paths))}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # a Windows pipe lacks most letters
        report.show()
    return int(any(report.findings.values()))
