"""Write names.md, the list of public names, from the code. `make names` runs it."""

import importlib
import pkgutil
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path

import sporax
from sporax._src.compat.paths import MODULES
from sporax._src.core.context import IGNORED_OPTIONS

PAGE = Path(__file__).with_name("names.md")
CLASSES = (sporax.Tensor, sporax.nn.Cell, sporax.Model, sporax.dataset.Dataset)


def public_modules(package: types.ModuleType) -> Iterator[types.ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def section(title: str, names: list[str]) -> str:
    listed = textwrap.fill(" ".join(sorted(names, key=lambda name: (name.lower(), name))), 120)
    return f"## {title}\n\n```text\n{listed}\n```\n"


def page() -> str:
    parts = ["# Names\n\nEvery public name, as `make names` finds them in the code.\n"]
    for module in public_modules(sporax):
        names = [name for name, x in vars(module).items() if name[0] != "_" and not isinstance(x, types.ModuleType)]
        parts += [section(module.__name__, names)] if names else []
    parts += [section(f"Members of {kind.__name__}", [x for x in dir(kind) if x[0] != "_"]) for kind in CLASSES]
    parts += [section("Other module paths", list(MODULES))]
    return "\n".join([*parts, section("Context options that are ignored", list(IGNORED_OPTIONS))])


if __name__ == "__main__":
    PAGE.write_text(page())
