"""How each kind of provider routes, prices, answers and refuses."""

from dispatcher.simulator.dialects.anthropic import Anthropic
from dispatcher.simulator.dialects.base import Dialect
from dispatcher.simulator.dialects.openai import OpenAI
from dispatcher.simulator.dialects.openrouter import OpenRouter
from dispatcher.simulator.dialects.surplus import Surplus

DIALECTS: dict[str, Dialect] = {
    "openai": OpenAI(),
    "openrouter": OpenRouter(),
    "surplus": Surplus(),
    "anthropic": Anthropic(),
}
