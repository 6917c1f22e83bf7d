"""How each kind of provider routes, prices, answers and refuses."""

from earmark.dispatcher.simulator.dialects.anthropic import Anthropic
from earmark.dispatcher.simulator.dialects.base import Dialect
from earmark.dispatcher.simulator.dialects.openai import OpenAI
from earmark.dispatcher.simulator.dialects.openrouter import OpenRouter
from earmark.dispatcher.simulator.dialects.surplus import Surplus

DIALECTS: dict[str, Dialect] = {
    "openai": OpenAI(),
    "openrouter": OpenRouter(),
    "surplus": Surplus(),
    "anthropic": Anthropic(),
}
