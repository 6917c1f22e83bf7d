"""0.1.0 stored its default reply limits in each design as if the user had chosen them. The file's text tells."""

import tomllib

from msgspec.structs import replace

from earmark.ledger.design.seats import Provider

_OLD_DEFAULTS = {"timeout": 300.0, "max_reply_bytes": 8_000_000}


def limits_as_written(providers: dict[str, Provider], text: str) -> dict[str, Provider]:
    """Unsets a limit that has its old default value, unless the design's text gives it."""
    return {
        name: replace(provider, **dict.fromkeys(_unwritten(name, provider, text)))
        for name, provider in providers.items()
    }


def _unwritten(name: str, provider: Provider, text: str) -> list[str]:
    defaulted = [field for field, value in _OLD_DEFAULTS.items() if getattr(provider, field) == value]
    try:
        return [field for field in defaulted if field not in tomllib.loads(text)["providers"][name]]
    except (tomllib.TOMLDecodeError, KeyError, TypeError, RecursionError):  # sent over HTTP, with any text or none
        return defaulted
