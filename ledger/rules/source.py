"""The design as the user submitted it, read back from the log."""

import tomllib

import msgspec

from earmark.ledger.design import Design, Provider
from earmark.ledger.design.model import Source
from earmark.ledger.format.cells import required
from earmark.ledger.format.events import Registration
from earmark.ledger.rules.experiment import Experiment

_OLD_DEFAULTS = {"timeout": 300.0, "max_reply_bytes": 8_000_000}


def read_source(experiment: Experiment, registration: Registration | None = None) -> Source:
    """By default, of the design in force."""
    registration = registration or experiment.registration
    source = msgspec.json.decode(required(experiment.chain, registration.source).data, type=Source)
    if registration.runner.version != "0.1.0":
        return source
    providers = {name: _as_written(name, one, source.text) for name, one in source.design.providers.items()}
    return msgspec.structs.replace(source, design=msgspec.structs.replace(source.design, providers=providers))


def _as_written(name: str, provider: Provider, text: str) -> Provider:
    """0.1.0 stored its default reply limits as if the user had chosen them. Unset those that the text does not give."""
    defaulted = [field for field, value in _OLD_DEFAULTS.items() if getattr(provider, field) == value]
    try:
        unwritten = [field for field in defaulted if field not in tomllib.loads(text)["providers"][name]]
    except (tomllib.TOMLDecodeError, KeyError, TypeError, RecursionError):  # sent over HTTP, with any text or none
        unwritten = defaulted
    return msgspec.structs.replace(provider, **dict.fromkeys(unwritten))


def addressed(experiment: Experiment, registration: Registration | None = None) -> Design:
    """The terms with each provider's full address, which only the private source holds."""
    registration = registration or experiment.registration
    providers = read_source(experiment, registration).design.providers
    return msgspec.structs.replace(registration.design, providers=providers)
