"""One module for each kind of provider. Its name is the `kind` in a design, and its `ADAPTER` is the class."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from earmark.dispatcher.providers.adapter import Adapter


@cache
def adapter_types() -> dict[str, type[Adapter]]:
    return {module.name: import_module(f"{__name__}.{module.name}").ADAPTER for module in iter_modules(__path__)}
