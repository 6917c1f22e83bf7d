"""What to send to each kind of provider, and what its replies mean. Nothing here touches the network."""

from dispatcher.providers.adapter import Adapter
from dispatcher.providers.address import check_address
from dispatcher.providers.bills import BillRow, read_bill
from dispatcher.providers.kinds import adapter_types
from dispatcher.providers.outcome import Outcome
from dispatcher.providers.published import INADMISSIBLE
from ledger.design import Provider
from ledger.errors import Refused

__all__ = ["INADMISSIBLE", "Adapter", "BillRow", "Outcome", "adapter_for", "read_bill"]


def adapter_for(name: str, provider: Provider) -> Adapter:
    """The adapter for the design's `providers.NAME`. It holds no key until it is unlocked."""
    kinds = adapter_types()
    if provider.kind not in kinds:
        raise Refused(f"providers.{name}.kind: {provider.kind!r} is not a kind of provider. Use {', '.join(kinds)}.")
    kind = kinds[provider.kind]
    return kind(name, provider, check_address(name, provider, kind.home, [each.home for each in kinds.values()]))
