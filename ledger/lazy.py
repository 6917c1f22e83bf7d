"""Public names that load on first use, so that a command imports only what it needs."""

import sys
from collections.abc import Callable
from importlib import import_module


def lazy_names(
    package: str, names_by_module: dict[str, str], submodules: str = ""
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. Names are separated by spaces."""
    modules = {name: module for module, names in names_by_module.items() for name in names.split()}

    def load(name: str) -> object:
        if name in submodules.split():
            return import_module(f"{package}.{name}")
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return load, lambda: sorted({*vars(sys.modules[package]), *modules, *submodules.split()})
