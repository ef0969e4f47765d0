"""Import hooks: MindSpore's other module paths, and `mindspore` as a name for Sporax."""

from __future__ import annotations

import dis
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.metadata
import importlib.util
import pkgutil
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from sporax._src.compat.ascend import is_ascend_only, placeholder
from sporax._src.compat.old_world import restore_libraries
from sporax._src.compat.paths import EXTRA_NAMES, MODULES
from sporax._src.core.errors import suggestion
from sporax._src.core.public_paths import public_modules
from sporax._src.version import MINDSPORE_VERSION

# On the path of child processes, this folder gives them the alias, its distribution's metadata and the old libraries.
STARTUP = Path(__file__).with_name("startup")


class _Forwarding(types.ModuleType):
    """A path of `MODULES`."""

    __path__: list[str]
    _targets: list[types.ModuleType]

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if not _has_extra(self.__name__, name):
            for target in vars(self).get("_targets", ()):
                if not name.startswith("__") and (name in vars(target) or _has_extra(target.__name__, name)):
                    return getattr(target, name)
        return missing_name(self.__name__, name)

    def __dir__(self) -> list[str]:
        return sorted({name for target in self._targets for name in dir(target)})


class _FunctionPath(_Forwarding):
    """A path named like a function of its parent. Importing it puts it in that function's place, so it acts as that."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, self.__name__.rpartition(".")[2])(*args, **kwargs)


def _path(module_name: str) -> str:
    return module_name.partition(".")[2]


def _is_table_path(path: str) -> bool:
    return path in MODULES or any(known.startswith(f"{path}.") for known in MODULES)


def _has_extra(module_name: str, name: str) -> bool:
    path = _path(module_name)
    return (
        name in EXTRA_NAMES.get(path, ())
        or is_ascend_only(path, name)
        or _is_table_path(_path(f"{module_name}.{name}"))
    )


def missing_name(module_name: str, name: str) -> Any:
    """The `__getattr__` of a public module: find a name of the tables, or say that Sporax lacks it."""
    if found := EXTRA_NAMES.get(_path(module_name), {}).get(name):
        return pkgutil.resolve_name(found)
    if is_ascend_only(_path(module_name), name):
        return placeholder(_path(module_name), name)
    if _is_table_path(_path(f"{module_name}.{name}")):
        return importlib.import_module(f"{module_name}.{name}")
    hint = "" if name.startswith("__") else suggestion(name, dir(sys.modules[module_name]))
    message = f"Sporax has no 'mindspore.{_path(f'{module_name}.{name}')}'.{hint}"
    caller = next(frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is not globals())
    if caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]:
        raise ImportError(message)  # Python would replace the message of an AttributeError
    raise AttributeError(message, name=name)  # with a name and no object, Python adds no hint of its own


class _TableFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Comes last, so it only sees paths that are not files."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.startswith("sporax.") and _is_table_path(_path(name)):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        parent, _, name = spec.name.rpartition(".")
        if not callable(function := vars(sys.modules[parent]).get(name)):
            return _Forwarding(spec.name)
        module = _FunctionPath(spec.name)
        setattr(module, name, function)
        return module

    def exec_module(self, module: types.ModuleType) -> None:
        targets = MODULES.get(_path(module.__name__), ())
        vars(module)["_targets"] = [
            importlib.import_module(x) for x in ([targets] if isinstance(targets, str) else targets)
        ]


class _AliasFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Comes first, so it wins over an installed MindSpore."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "mindspore":
            return None
        ours = name.replace("mindspore", "sporax", 1)
        spec = importlib.util.find_spec(ours)
        return spec and importlib.machinery.ModuleSpec(name, self, origin=spec.origin, is_package=True)

    def find_distributions(self, context: Any = None) -> list[importlib.metadata.Distribution]:
        """Answer `importlib.metadata.version("mindspore")`."""
        is_asked = (getattr(context, "name", None) or "").lower() == "mindspore"
        return [importlib.metadata.PathDistribution(STARTUP / "mindspore.dist-info")] if is_asked else []

    def exec_module(self, module: types.ModuleType) -> None:
        # The import system returns what it finds in `sys.modules` afterward, so both names are one module.
        ours = importlib.import_module(module.__name__.replace("mindspore", "sporax", 1))
        vars(ours).setdefault("__path__", [])
        sys.modules[module.__name__] = ours


def install_paths() -> None:
    """Make the paths of `MODULES` importable, and have public modules explain the names that they lack."""
    sys.meta_path.append(_TableFinder())
    for module in public_modules():
        vars(module).setdefault("__path__", [])
        vars(module).setdefault("__getattr__", functools.partial(missing_name, module.__name__))


def alias_mindspore() -> None:
    """Make `import mindspore` give Sporax in this process, and restore what old programs use of NumPy 1 and Pillow.

    `sporax run` does the same.
    """
    install_alias()
    restore_libraries()


def install_alias() -> None:
    """Make `import mindspore` give Sporax, and leave other libraries as they are."""
    if sys.modules.get("mindspore", sys.modules["sporax"]) is not sys.modules["sporax"]:
        raise RuntimeError("alias_mindspore must be called before the real MindSpore is imported.")
    vars(sys.modules["sporax"])["__version__"] = MINDSPORE_VERSION  # programs choose their spellings by it
    if not any(isinstance(finder, _AliasFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AliasFinder())
    importlib.import_module("sporax.common.seed")  # a function in 2.10, but older programs mean the module
