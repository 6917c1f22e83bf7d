"""The design as the user submitted it, read back from the log."""

import msgspec

from earmark.ledger.design import Design
from earmark.ledger.design.model import Source
from earmark.ledger.design.old_limits import limits_as_written
from earmark.ledger.format.cells import required
from earmark.ledger.format.events import Registration
from earmark.ledger.rules.experiment import Experiment


def read_source(experiment: Experiment, registration: Registration | None = None) -> Source:
    """By default, of the design in force."""
    registration = registration or experiment.registration
    source = msgspec.json.decode(required(experiment.chain, registration.source).data, type=Source)
    if registration.runner.version != "0.1.0":
        return source
    providers = limits_as_written(source.design.providers, source.text)
    return msgspec.structs.replace(source, design=msgspec.structs.replace(source.design, providers=providers))


def addressed(experiment: Experiment, registration: Registration | None = None) -> Design:
    """The terms with each provider's full address, which only the private source holds."""
    registration = registration or experiment.registration
    providers = read_source(experiment, registration).design.providers
    return msgspec.structs.replace(registration.design, providers=providers)
