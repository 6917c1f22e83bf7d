"""The design that the benchmarks run."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.contestants.job import MAX_TOKENS


def write_design(
    folder: Path,
    url: str,
    texts: Sequence[str],
    *,
    name: str = "bench",
    concurrency: int = 64,
    cap: float = 10**6,
    output_price: float = 12.0,
    seats: int = 1,
    passes: int = 1,
    gateway: bool = False,
    max_tokens: int = MAX_TOKENS,
) -> Path:
    with (folder / f"{name}.jsonl").open("w") as items:
        items.writelines(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
    lines = [
        f'id = "{name}"\nconcurrency = {concurrency}',
        f'budget.cap = "{cap}"',
        f'providers.market = {{ kind = "{url.split("/")[-2]}", base_url = "{url}" }}',
        *(
            f'seats.P{seat} = {{ provider = "market", model = "judge-{seat}", max_tokens = {max_tokens}, '
            f"price = {{ input = 0, output = {output_price} }} }}"
            for seat in range(1, seats + 1)
        ),
    ]
    if not gateway:
        lines += [
            f'items = "{name}.jsonl"',
            'instruments.quality = { kind = "rating", prompt = "{{ text }}", scales = { clarity = [1, 7] } }',
            f'stages = [{{ name = "rate", instrument = "quality", passes = {passes} }}]',
        ]
    (folder / f"{name}.toml").write_text("\n".join(lines) + "\n")
    return folder / f"{name}.toml"
