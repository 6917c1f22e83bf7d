"""On a marketplace of sellers, each call follows its own recorded check for a trusted offer within the bounds."""

from collections.abc import Callable
from functools import partial
from math import inf

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.job import NEVER_SENT, Job
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.http.messages import Response
from earmark.dispatcher.providers import Adapter
from earmark.ledger.design import Seat
from earmark.ledger.format.events import OfferChecked

FRESH_SECONDS = 10.0
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0

NO_OFFER = "there is no available, healthy and trusted offer within the seat's bounds"


class OfferChecks:
    def __init__(
        self, recorder: Recorder, replay: Replay, in_daemon: bool, has_answered: Callable[[str], bool]
    ) -> None:
        self.asking = False
        self.lacking: dict[str, str] = {}  # seats set aside, with the reason
        self.retry_at: float | None = None
        self._recorder = recorder
        self._replay = replay
        self._in_daemon = in_daemon
        self._has_answered = has_answered
        self._waits: dict[str, float] = {}  # the next of each seat that has found no offer
        self._found: tuple[str, Adapter, float] | None = None

    def clears(self, name: str, adapter: Adapter) -> bool:
        """Whether this seat may be called now. It uses up the check."""
        seat, found = self._replay.experiment.design.seats[name], self._found
        self._found = None
        if found is not None and found[:2] == (name, adapter):  # an amendment brings new adapters
            return self._recorder.clock.monotonic() - found[2] < FRESH_SECONDS
        return adapter.offer_request(seat) is None

    def ask(self, name: str, adapter: Adapter) -> Job | None:
        seat = self._replay.experiment.design.seats[name]
        if self.asking or (request := adapter.offer_request(seat)) is None:
            return None
        self.asking = True
        return Job(request, partial(self._on_response, name, seat, adapter))

    def _on_response(self, name: str, seat: Seat, adapter: Adapter, response: Response) -> None:
        self.asking = False
        experiment, now = self._replay.experiment, self._recorder.clock.monotonic()
        if response is NEVER_SENT or experiment.closed or experiment.design.seats.get(name) != seat:
            return
        offer = adapter.read_offer(seat, response)
        self._recorder.record(self._replay, OfferChecked(name, offer))
        if offer is not None:
            self._found = (name, adapter, now)
            self._waits.pop(name, None)
            return
        self.lacking[name] = NO_OFFER if response.status == 200 else "the marketplace's offers could not be read"
        down = response.status is None or response.status == 429 or response.status >= 500
        if self._in_daemon or (down and self._has_answered(name) and not experiment.simulated):
            wait = self._waits.get(name, FIRST_WAIT_SECONDS)
            self._waits[name] = min(2 * wait, LONGEST_WAIT_SECONDS)
            self.retry_at = min(now + wait, self.retry_at or inf)

    def worth_asking_again(self) -> bool:
        if self.retry_at is None or self._recorder.clock.monotonic() < self.retry_at:
            return False
        self.forget()
        return True

    def forget(self) -> None:
        self.lacking, self.retry_at = {}, None
