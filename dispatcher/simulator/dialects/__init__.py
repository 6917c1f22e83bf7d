"""How each kind of provider routes, prices, answers and refuses."""

from earmark.dispatcher.simulator.dialects.anthropic import AnthropicDialect
from earmark.dispatcher.simulator.dialects.base import Dialect
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect
from earmark.dispatcher.simulator.dialects.openrouter import OpenRouterDialect
from earmark.dispatcher.simulator.dialects.responses import (
    Embeddings,
    OpenRouterEmbeddings,
    OpenRouterResponses,
    Responses,
)
from earmark.dispatcher.simulator.dialects.surplus import SurplusDialect

DIALECTS: dict[str, Dialect] = {
    "openai": OpenAIDialect(),
    "openrouter": OpenRouterDialect(),
    "surplus": SurplusDialect(),
    "anthropic": AnthropicDialect(),
}
_OTHER_APIS: dict[str, tuple[Dialect, ...]] = {
    "openai": (Responses(), Embeddings()),
    "openrouter": (OpenRouterResponses(), OpenRouterEmbeddings()),
}


def dialect_at(kind: str, path: str) -> Dialect:
    return next((one for one in _OTHER_APIS.get(kind, ()) if path.endswith(one.chat_path)), DIALECTS[kind])
