"""How many tokens an id or a piece of encrypted reasoning stands for, going by the reply that it came in."""

from collections import OrderedDict
from hashlib import blake2b

from earmark.dispatcher.providers.relayed import RelayedReply

MAX_REMEMBERED = 50_000


class EarlierReplies:
    def __init__(self) -> None:
        self._tokens: OrderedDict[bytes, int] = OrderedDict()

    def remember(self, reply: RelayedReply, past_reasoning: int = 0) -> None:
        """A provider may leave earlier turns' reasoning out of one prompt, and bill it in the next."""
        if (usage := reply.reading.usage) is None or usage.prompt <= 0 or usage.completion <= 0:
            return
        output = max(usage.completion, usage.total - usage.prompt, usage.reasoning)
        sizes = [(name, output) for name in reply.reasoning_ids]
        if reply.response_id:
            sizes.append((reply.response_id, usage.prompt + output + past_reasoning))
            sizes.append((f"reasoning up to {reply.response_id}", past_reasoning + usage.reasoning))
        for name, tokens in sizes:
            if name and type(name) is str:
                self._tokens[_digest(name)] = max(tokens, self.tokens_of(name) or 0)
        while len(self._tokens) > MAX_REMEMBERED:
            self._tokens.popitem(last=False)

    def reasoning_up_to(self, response_id: object) -> int:
        return self.tokens_of(f"reasoning up to {response_id}") or 0

    def tokens_of(self, name: object) -> int | None:
        return self._tokens.get(_digest(name)) if type(name) is str else None


def _digest(name: str) -> bytes:
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()
