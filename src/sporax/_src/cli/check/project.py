"""A project's files, and what they import from each other and from other packages."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sporax._src.cli.check.findings import Finding
from sporax._src.cli.check.reading import probes_imports

# The packages whose name on PyPI is not the one that programs import.
_DISTRIBUTIONS = {
    "Bio": "biopython", "bs4": "beautifulsoup4", "Crypto": "pycryptodome", "dateutil": "python-dateutil",
    "faiss": "faiss-cpu", "mpl_toolkits": "matplotlib", "osgeo": "GDAL", "pylab": "matplotlib", "pywt": "PyWavelets",
    "pkg_resources": "setuptools<81", "skimage": "scikit-image", "sklearn": "scikit-learn", "yaml": "PyYAML",
}  # fmt: skip
# These come with Ascend's tools or Huawei's cloud. A package of the same name on PyPI would be a stranger's.
_HUAWEI = frozenset({
    "acl", "ais_bench", "hccl", "mindx", "modelarts", "moxing", "MxpiDataType_pb2", "MxpiOSDType_pb2", "naie",
    "StreamManagerApi", "tbe", "te", "topi",
})  # fmt: skip
_OWN_MODULES = (
    "config",
    "dataset",
    "lib",
    "model",
    "model_utils",
    "models",
    "src",
    "utils",
)  # never one to install
UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)


class Import(NamedTuple):
    """One module that a file imports."""

    line: int
    module: str
    level: int
    names: list[str]
    is_certain: bool  # it runs whenever the file does


def parsed(file: Path) -> ast.Module:
    """Read a file as Python does."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read_bytes())


def python_files(folder: Path) -> Iterator[Path]:
    """Yield the Python files under a folder, but for those of installed packages."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if _belongs_to_project(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))


def _belongs_to_project(folder: Path) -> bool:
    return folder.name[0] != "." and folder.name != "site-packages" and not os.path.exists(folder / "pyvenv.cfg")


def _imports(node: ast.AST, is_certain: bool = True) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from (Import(node.lineno, alias.name, 0, [], is_certain) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield Import(node.lineno, node.module or "", node.level, [alias.name for alias in node.names], is_certain)
    elif not isinstance(node, ast.expr):
        is_certain &= isinstance(node, ast.Module | ast.ClassDef | ast.With) or (
            isinstance(node, ast.Try) and not probes_imports(node)
        )
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, is_certain)


@functools.cache
def _is_installed(name: str) -> bool:
    return name in ("mindspore", "__main__", *sys.stdlib_module_names) or importlib.util.find_spec(name) is not None


def _lookup(folder: Path, name: str) -> Path | None:
    """Return the file or the folder that a name stands for. A file of another kind is one that gets compiled."""
    if (package := folder / name).joinpath("__init__.py").is_file():
        return package
    if (file := folder / f"{name}.py").is_file():
        return file
    compiled = (x for x in folder.glob(f"{name}.*") if x.suffix in (".so", ".pyd", ".pyx"))
    return next(compiled, package if package.is_dir() else None)


def _descent(folder: Path, parts: list[str]) -> list[Path]:
    """Return the file or folder of each part of a dotted name, as far as they are there."""
    found = _lookup(folder, parts[0]) if parts else None
    return [found, *_descent(found, parts[1:])] if found else []


def _source(module: Path) -> Path:
    return module / "__init__.py" if module.is_dir() else module


def _offers(module: Path, name: str) -> bool:
    """Tell whether a module could have a name: it mentions the name somewhere, or makes names that we cannot see."""
    if not (source := _source(module)).is_file() or source.suffix != ".py":
        return module.is_file()
    signs = rf"\b{name}\b|import \*|__getattr__|globals\(\)|sys\.modules"
    return not name.isascii() or re.search(signs.encode(), source.read_bytes()) is not None


class Project:
    """The files under one folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.packages: dict[str, bool] = {}  # those to install, and whether some file cannot start without each

    @functools.cached_property
    def _own_names(self) -> set[str]:
        return {part for file in python_files(self._root) for part in file.with_suffix("").parts}

    def _folders(self, file: Path, level: int) -> list[Path]:
        """Return where an import may be found. Scripts often put the folders above them on `sys.path`."""
        if level:
            return [Path(os.path.normpath(file.parent.joinpath(*[".."] * (level - 1))))]
        above = [Path(os.path.normpath(self._root.joinpath(*[".."] * count))) for count in (1, 2)]
        return [self._root, *(x for x in file.parents if x.is_relative_to(self._root)), *above]

    def follow(self, file: Path, module: ast.Module) -> tuple[list[Path], list[Finding]]:
        """Return the project's files that one of them imports, and those of its imports that fail."""
        files, findings = [], []
        for use in _imports(module):
            parts = use.module.split(".") if use.module else []
            descents = [_descent(folder, parts) if parts else [folder] for folder in self._folders(file, use.level)]
            if not use.level and _is_installed(parts[0]):  # only a module beside the script comes before it
                descents = [x for x in descents[:1] if x and _source(x[0]).is_file() and parts[0] != "mindspore"]
                if not descents:
                    continue
            path = max(descents, key=len)
            inner = [x for name in use.names if path and (x := _lookup(path[-1], name))]
            is_namesake = len(parts) == len(path) == 1 and use.names and not inner and not _source(path[0]).is_file()
            if use.level or (path and not is_namesake):  # a mere folder called `flask` is not that package
                files += [x for x in map(_source, path + inner) if x.suffix == ".py" and x.is_file()]
                findings += self._broken(use, [x[-1] for x in descents if x and len(x) >= len(parts)])
            elif path or parts[0] not in self._own_names:
                findings += self._missing_package(use, parts[0])
        return files, findings

    def _broken(self, use: Import, candidates: list[Path]) -> list[Finding]:
        module = "." * use.level + use.module
        if not use.is_certain:
            return []
        if not candidates:
            return [Finding(use.line, "import", module, "project", f"The project has no module {module}.")]
        return [
            Finding(use.line, "import", f"{module}.{name}", "project", f"The project's {module} has no '{name}'.")
            for name in use.names
            if name != "*" and not any(_lookup(x, name) or _offers(x, name) for x in candidates)
        ]

    def _missing_package(self, use: Import, name: str) -> list[Finding]:
        if name in _HUAWEI:
            message = f"{name} comes only with Ascend's tools or Huawei's cloud."
            return [Finding(use.line, "ascend", name, "machine", message)] * use.is_certain
        if name in _OWN_MODULES:
            return self._broken(use, [])
        package = _DISTRIBUTIONS.get(name, name)
        self.packages[package] = self.packages.get(package, False) or use.is_certain
        return [Finding(use.line, "package", package, "machine", f"{package} is not installed.")] * use.is_certain
