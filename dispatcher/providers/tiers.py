"""What a reply says of its service tier, speed and region, and the most that each can add to the price."""

import re

from earmark.dispatcher.providers.loose_json import as_text
from earmark.ledger.format.events import Tier

# OpenAI's own models, also behind a proxy. Other servers reject `service_tier`, or give it other values.
OPENAI_MODEL = re.compile(r"(?:ft:|openai/)?(?:gpt-(?!oss)|chatgpt-|o[1-9](?:-|$))")

_NO_DEARER = ("", "default", "standard", "auto", "flex", "batch", "on_demand", "scale", "global", "not_available")
_PERCENTS = {"tier": 250, "speed": 600, "region": 110}


def served(tier: object, speed: object = None, region: object = None) -> Tier | None:
    """None at the standard price or below. A word that is not known counts as the dearest of its kind."""
    if tier is None and speed is None and region is None:
        return None
    names, percent = [], 100
    for (kind, factor), value in zip(_PERCENTS.items(), (tier, speed, region), strict=True):
        if (word := as_text(value).lower()) not in _NO_DEARER:
            names.append(f"{kind} {word if re.fullmatch('[a-z_]{1,12}', word) else 'unknown'}")
            percent = -(-percent * factor // 100)
    return Tier(", ".join(names), percent) if names else None
