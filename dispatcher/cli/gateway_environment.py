"""The environment variables that send a script to a gateway, and those with which it could spend past one."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from earmark.dispatcher.daemon.address import HOST
from earmark.dispatcher.engine.gateway.keys import KEY_PREFIX
from earmark.dispatcher.providers.kinds import adapter_types
from earmark.ledger.design.load import MAX_TEXT_BYTES

# Besides those of earmark's own kinds: what vendors' SDKs and LiteLLM pick up unasked.
_VENDORS = (
    "AI21 AZURE AZURE_AI AZURE_OPENAI CEREBRAS CO COHERE DASHSCOPE DEEPINFRA DEEPSEEK FIREWORKS FIREWORKS_AI GEMINI "
    "GOOGLE GROK GROQ MISTRAL MOONSHOT NVIDIA PERPLEXITY PERPLEXITYAI SAMBANOVA SILICONFLOW TOGETHER TOGETHERAI XAI"
)
_TOKENS = ("ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN", "REPLICATE_API_TOKEN")
_NAMED_KEY = re.compile(r"""api_key_env["']?\s*=\s*["']+([A-Za-z_][A-Za-z0-9_]*)["']""")
_SHORTEST_KEY = 12  # a shorter value, such as "none", may be in another variable by chance
# Other names, which some libraries read before the usual ones.
_PREFERRED_IF_SET = ("OPENAI_API_BASE", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_AUTH_TOKEN")

_NO_GATEWAY_URL = f"http://{HOST}:0/earmark-gateway-did-not-open"  # nothing can listen on port 0


def _key_variables(designs: Iterable[str]) -> list[str]:
    """Those that hold a provider's key. The designs are searched as text, since they may be the cause of a refusal."""
    names = {adapter.defaults.key_variable for adapter in adapter_types().values()}
    names.update(_TOKENS, (f"{vendor}_API_KEY" for vendor in _VENDORS.split()))
    for design in map(Path, designs):
        with suppress(OSError):
            if design.is_file():
                with design.open(encoding="utf-8", errors="replace") as file:
                    names.update(_NAMED_KEY.findall(file.read(MAX_TEXT_BYTES)))
    keys = {key for name in names if len(key := os.environ.get(name, "")) >= _SHORTEST_KEY}
    return sorted(name for name, value in os.environ.items() if name in names or value in keys)


def _pointing_at(base_url: str, key: str) -> dict[str, str]:
    root = base_url.removesuffix("/v1")  # Anthropic's clients add that themselves
    openai = {"OPENAI_BASE_URL": base_url, "OPENAI_API_BASE": base_url, "OPENAI_API_KEY": key}
    anthropic = {"ANTHROPIC_BASE_URL": root, "ANTHROPIC_API_URL": root, "ANTHROPIC_API_BASE": root}
    return openai | anthropic | {"ANTHROPIC_API_KEY": key}


def opening_script(base_url: str, key: str) -> str:
    """Shell code that points what follows it at the gateway."""
    pointing = _pointing_at(base_url, key) | {"ANTHROPIC_AUTH_TOKEN": key}
    wanted = (name for name in pointing if name not in _PREFERRED_IF_SET or name in os.environ)
    return "\n".join(f"export {name}={pointing[name]}" for name in wanted)


def command_environment(design: str, base_url: str, key: str) -> dict[str, str]:
    hidden = _key_variables([design])
    environ = {name: value for name, value in os.environ.items() if name not in hidden}
    unproxied = environ.get("no_proxy") or environ.get("NO_PROXY")
    if unproxied != "*":  # a proxy would see the key, and could not reach this machine's loopback
        environ["no_proxy"] = environ["NO_PROXY"] = ",".join(filter(None, (unproxied, HOST)))
    return environ | _pointing_at(base_url, key)


def closing_script(designs: Iterable[str]) -> tuple[str, list[str]]:
    """Shell code that fails, and leaves what follows it nothing to spend with; and the variables that it unsets."""
    unset = [name for name in _key_variables(designs) if name.isascii() and name.isidentifier()]
    dead_end = _pointing_at(_NO_GATEWAY_URL, f"{KEY_PREFIX}gateway-did-not-open")
    # Semicolons, since an unquoted $(...) joins the lines.
    lines = [*(f"unset {name};" for name in unset), *(f"export {name}={value};" for name, value in dead_end.items())]
    return "\n".join([*lines, "false"]), unset
