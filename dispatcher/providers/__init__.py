"""What to send to each kind of provider, and what its replies mean. Nothing here touches the network."""

from earmark.dispatcher.providers.adapter import Adapter
from earmark.dispatcher.providers.address import check_address
from earmark.dispatcher.providers.bills import BillRow, read_bill
from earmark.dispatcher.providers.kinds import adapter_types
from earmark.dispatcher.providers.outcome import Outcome
from earmark.dispatcher.providers.safe_text import INADMISSIBLE
from earmark.ledger.design import Provider
from earmark.ledger.errors import Refused

__all__ = ["INADMISSIBLE", "Adapter", "BillRow", "Outcome", "adapter_for", "read_bill"]


def adapter_for(name: str, provider: Provider) -> Adapter:
    """The adapter for the design's `providers.NAME`. It holds no key until it is unlocked."""
    kinds = adapter_types()
    if provider.kind not in kinds:
        raise Refused(f"providers.{name}.kind: {provider.kind!r} is not a kind of provider. Use {', '.join(kinds)}.")
    kind = kinds[provider.kind]
    return kind(
        name, provider, check_address(name, provider, kind.defaults, [each.defaults for each in kinds.values()])
    )
