"""How fast one account at one provider may be called. Every experiment that uses the account shares it."""

from earmark.ledger.design import Provider

# Providers count a request against a token limit before they tokenise it, at about four bytes a token.
_BYTES_PER_TOKEN = 3


class RateLimiter:
    def __init__(self) -> None:
        self.declared: dict[str, Provider] = {}  # by running experiment; the strictest limit holds for all
        self.in_flight = 0
        self.not_before = 0.0
        self._window = float("inf")
        self._epoch = 0

    @property
    def full(self) -> bool:
        return self.in_flight + 1 > self._window

    def start_call(self, now: float, prompt_bytes: int, max_tokens: int) -> int:
        """Calls are spaced evenly, since providers enforce a minute's limit over shorter spans. Returns a ticket."""
        self.in_flight += 1
        for provider in self.declared.values():
            if provider.requests_per_minute is not None:
                self.not_before = max(self.not_before, now + 60 / provider.requests_per_minute)
            if provider.tokens_per_minute is not None:
                tokens = prompt_bytes / _BYTES_PER_TOKEN + max_tokens
                self.not_before = max(self.not_before, now + 60 * tokens / provider.tokens_per_minute)
        return self._epoch

    def end_call(self, ticket: int, *, limited: bool) -> None:
        """Halve the calls at once on a refusal, once for all that left together, and win them back one by one."""
        if not limited:
            self._window += 1 / self._window
        elif ticket == self._epoch:
            self._window, self._epoch = max(1.0, self.in_flight / 2), self._epoch + 1
        self.in_flight -= 1

    def hold_off(self, until: float) -> None:
        self.not_before = max(self.not_before, until)
