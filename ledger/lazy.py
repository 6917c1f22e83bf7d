"""Public names that load on first use, so that a command imports only what it needs."""

from collections.abc import Callable


def lazy_names(package: str, names_by_module: dict[str, str]) -> Callable[[str], object]:
    """A package's `__getattr__`, from each module's names separated by spaces."""
    modules = {name: module for module, names in names_by_module.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(__import__(f"{package}.{modules[name]}", fromlist=[name]), name)  # which may be a submodule

    return load
