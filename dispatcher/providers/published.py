"""Which of a provider's strings may stand in an event. Events are published, so these admit only short names."""

import re

from dispatcher.providers.scrubber import Scrubber

INADMISSIBLE = "(inadmissible)"
"""Stands for a name that was there but cannot be published. It passes no identity check."""

# No URL, local path or e-mail address; but "org/name:tag@revision" and "@cf/org/name" are model names.
MODEL = re.compile(r"(?!.*(?://|:/|@[\w.-]+\.[A-Za-z]{2,}$))[\w@~][\w.:/@+-]{0,127}", re.ASCII)
PROVIDER = re.compile(r"(?=.{1,48}$)\w[\w.()-]*(?: [\w.()&-]+){0,3}", re.ASCII)
FINISH = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
REQUEST_ID = re.compile(r"\w[\w.:=-]{0,127}", re.ASCII)


def admit(value: object, shape: re.Pattern[str], scrubber: Scrubber) -> str | None:
    if value is None or value == "":
        return None
    if type(value) is str and len(value) <= 128 and shape.fullmatch(value) and not scrubber.finds_key(value):
        return value
    return INADMISSIBLE


def slug(provider: str) -> str:
    """A display name, "Amazon Bedrock", as a pin spells it: "amazon-bedrock"."""
    return "-".join(provider.lower().split())
