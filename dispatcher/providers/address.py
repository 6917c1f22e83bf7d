"""Where a provider is, and which key may go there. No message repeats either value, since it may be a pasted key."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from earmark.dispatcher.http.messages import is_loopback
from earmark.ledger.design import Provider
from earmark.ledger.errors import Refused

# Strict, so that no two parsers can disagree on the host.
_URL = re.compile(
    r"https?://(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?(?:/[\w.~%:@+=,/-]*)?", re.I | re.ASCII
)
_API_VERSION = re.compile(r"\?api-version=(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:-preview)?|preview|latest|v1)\Z")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
# Some keys are legal names, such as inf_ and a long random run.
_KEY_LIKE = re.compile(r"^inf_|(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}|(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{24}")


class ProviderDefaults(NamedTuple):
    """A provider's own address, and the variable in which people usually keep its key."""

    base_url: str
    key_variable: str

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""


class ProviderAddress(NamedTuple):
    base_url: str
    host: str
    key_variable: str | None
    query: str = ""  # Azure's API version, with its question mark


@lru_cache(maxsize=256)  # asked again for every call
def is_within(host: str, *domains: str) -> bool:
    return any(host == domain or host.endswith(f".{domain}") for domain in domains)


def host_of(url: str) -> str | None:
    """None unless it is a plain http or https URL, with no user name."""
    try:
        parts = urlsplit(url)
        return parts.hostname if _URL.fullmatch(url.partition("?")[0]) and parts.port != 0 else None
    except ValueError:
        return None


def check_address(
    name: str, provider: Provider, defaults: ProviderDefaults, all_defaults: Iterable[ProviderDefaults]
) -> ProviderAddress:
    base_url, query = defaults.base_url if provider.base_url is None else provider.base_url, ""
    if provider.kind == "openai" and (version := _API_VERSION.search(base_url)):
        base_url, query = base_url[: version.start()], version[0]
    base_url = base_url.rstrip("/")
    host = _check_url(f"providers.{name}.base_url", base_url, provider.allow_http)
    variable = provider.api_key_env
    if variable is None:
        usual = defaults.key_variable if is_within(host, defaults.host) else None
        return ProviderAddress(base_url, host, usual, query)

    place = f"providers.{name}.api_key_env"
    if not _VARIABLE.fullmatch(variable) or _KEY_LIKE.search(variable):
        raise Refused(
            f"{place}: this must be the name of an environment variable, such as MARKET_KEY, and not the key itself. "
            "A design is stored and published."
        )
    for owner in all_defaults:
        if variable.upper() == owner.key_variable and not is_within(host, owner.host):
            raise Refused(
                f"{place}: {owner.key_variable} goes only to {owner.host}, and this provider is at {host}. "
                "Put the key for that host in a variable of another name."
            )
    return ProviderAddress(base_url, host, variable, query)


def _check_url(place: str, url: str, allow_http: bool) -> str:
    if "?" in url or "#" in url or re.match(r"[^/]*//[^/]*@", url):
        raise Refused(
            f"{place}: it cannot hold a user name, password, query (but for ?api-version=) or fragment, since a "
            "design is stored and published. Name the key's variable in `api_key_env`."
        )
    host = host_of(url)
    if host is None:
        raise Refused(f"{place}: not an http or https URL. Write it like https://example.com/v1.")
    if url.lower().startswith("http:") and not (allow_http or is_loopback(host)):
        raise Refused(
            f"{place}: plain http would show the key and the prompts to the network on the way to {host}. "
            "Use https, or set `allow_http = true`."
        )
    return host.removesuffix(".")
