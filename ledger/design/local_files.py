"""A local server names its model by a file's path, which is never published. A hash stands in for it."""

import re
from hashlib import sha256

_PATH = re.compile(r"(?:\.{0,2}|~|[A-Za-z]:)[/\\]|.*[/\\].*\.(?:gguf|bin|safetensors|llamafile)$")


def public_name(model: str) -> str:
    if not _PATH.match(model[:4096]):
        return model
    return f"file:{sha256(model.encode(errors='surrogatepass')).hexdigest()[:16]}"
