"""A chat request as judges and fault plans see it, the same in every dialect."""

from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import msgspec


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    role: str
    content: str | list[_Part] | None = None


class _Chat(msgspec.Struct):
    model: str
    messages: list[_Message]
    max_output_tokens: int | None = None
    system: str | list[_Part] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: int | None = None


@dataclass
class Question:
    model: str
    messages: list[dict[str, str]]  # role and plain-text content; a system prompt comes first
    text: str
    body: dict[str, Any]
    number: int  # arrival count, from 1
    kind: str = "openai"
    seed: int = 0
    times_asked: int = 1  # of this model with this text, this time included

    @cached_property
    def random(self) -> Random:
        """The judge's randomness, which does not depend on the order in which different questions arrive."""
        return self.random_for("judge")

    def random_for(self, purpose: str) -> Random:
        """A separate stream, so that drawing a fault does not change the judge's answer."""
        return Random(f"{purpose}\0{self.seed}\0{self.model}\0{self.times_asked}\0{self.text}")

    def tool_for(self, answer: str) -> str | None:
        """An answer that is a JSON object is given as a call of the first tool, if the request has any."""
        tools = self.body.get("tools")
        return tools[0].get("name") if tools and answer.startswith("{") and answer.endswith("}") else None


def embedding_inputs(given: Any) -> list[Any]:
    return given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]


def _as_chat(body: Any) -> Any:
    """Of a request to the Responses API or for embeddings. A token id stands for four bytes of text."""
    if not isinstance(body, dict) or "input" not in body or "messages" in body:
        return body
    turns = []
    for item in embedding_inputs(body["input"]):
        if isinstance(item, dict):
            content = item.get("content") or item.get("output") or item.get("arguments")
            turns.append({"role": item.get("role", "tool"), "content": content})
        else:
            turns.append({"role": "user", "content": "word" * len(item) if isinstance(item, list) else item})
    return body | {"messages": turns, "system": body.get("instructions")}


def read_question(raw: bytes, number: int, kind: str, seed: int) -> Question:
    """Raises `msgspec.DecodeError` or `UnicodeDecodeError` for a body that is not a chat request."""
    body = msgspec.json.decode(raw)
    chat = msgspec.convert(_as_chat(body), _Chat)
    turns = [_Message("system", chat.system), *chat.messages] if chat.system else chat.messages
    messages = [{"role": turn.role, "content": _plain(turn.content)} for turn in turns]
    text = "\n".join([message["content"] for message in messages])
    return Question(chat.model, messages, text, body, number, kind, seed)


def _plain(content: str | list[_Part] | None) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content or ())
