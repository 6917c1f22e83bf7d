"""How each kind of provider routes, prices, answers and refuses."""

from earmark.dispatcher.simulator.dialects.anthropic import AnthropicDialect
from earmark.dispatcher.simulator.dialects.base import Dialect
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect
from earmark.dispatcher.simulator.dialects.openrouter import OpenRouterDialect
from earmark.dispatcher.simulator.dialects.surplus import SurplusDialect

DIALECTS: dict[str, Dialect] = {
    "openai": OpenAIDialect(),
    "openrouter": OpenRouterDialect(),
    "surplus": SurplusDialect(),
    "anthropic": AnthropicDialect(),
}
