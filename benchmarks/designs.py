"""The designs that the benchmarks run."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.contestants.job import MAX_TOKENS

_ONE_SCALE = """
instruments.quality = {{ kind = "rating", prompt = "{{{{ text }}}}", scales = {{ clarity = [1, 7] }} }}
stages = [{{ name = "rate", instrument = "quality", passes = {passes} }}]"""
_ANALYSED = """
stages = [
  {{ name = "rate", instrument = "quality", passes = {passes} }},
  {{ name = "people", instrument = "quality", imported = true, sample = {sample} }},
]
predictions.clear = {{ figure = "clarity", above = 3, on = "interval" }}
criteria.noisy = {{ each = "seat", figure = "noise", above = 2, qualifies = ["clear"] }}"""
_THREE_SCALES = """
[instruments.quality]
kind = "rating"
prompt = "Rate this text's clarity, accuracy and style from 1 to 7, as JSON. {{{{ text }}}}"
scales = {{ clarity = [1, 7], accuracy = [1, 7], style = [1, 7] }}"""
_FIGURES = """
[figures]
means = {{ by = ["seat", "measure"] }}
clarity = {{ where = {{ measure = "clarity" }} }}
corrected = {{ where = {{ measure = "clarity" }}, corrected_by = "people" }}
agreement = {{ statistic = "alpha_interval", by = ["measure"] }}
noise = {{ statistic = "retest", where = {{ measure = "clarity" }}, by = ["seat"] }}
gap = {{ statistic = "contrast", between = {{ seat = ["P1", "P2"] }}, by = ["measure"] }}"""
_WRITING = """
instruments.answer = {{ kind = "generation", prompt = "{{{{ text }}}}" }}
stages = [{{ name = "write", instrument = "answer" }}]"""
_CRITIC = """
critic.seat = "critic"
seats.critic.provider = "market"
seats.critic.model = "critic"
seats.critic.role = "critic"
seats.critic.max_tokens = 500
seats.critic.price = {{ input = 0, output = 12 }}"""
_STOPPING = """
stages = [{{ name = "rate", instrument = "quality", passes = {passes}, stop_when_settled = ["clear"] }}]
predictions.clear = {{ figure = "clarity", above = 3 }}
figures.clarity = {{ where = {{ measure = "clarity" }} }}"""
STUDIES = {
    "one scale": _ONE_SCALE,
    "analysed": _ANALYSED + _THREE_SCALES + _FIGURES,
    "writing": _WRITING,
    "criticised": _ONE_SCALE + _CRITIC,
    "stopping": _STOPPING + _THREE_SCALES,
}


def write_design(
    folder: Path,
    url: str,
    texts: Sequence[str],
    *,
    name: str = "bench",
    concurrency: int = 64,
    cap: float = 10**6,
    input_price: float = 0,
    output_price: float = 12.0,
    seats: int = 1,
    passes: int = 1,
    gateway: bool = False,
    max_tokens: int = MAX_TOKENS,
    study: str = "one scale",
    batch: bool = False,
) -> Path:
    with (folder / f"{name}.jsonl").open("w") as items:
        items.writelines(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
    more = ", batch = true" * batch + ', role = "writer"' * (study == "writing")
    lines = [
        f'id = "{name}"\nconcurrency = {concurrency}',
        f'budget.cap = "{cap}"',
        f'providers.market = {{ kind = "{url.split("/")[-2]}", base_url = "{url}" }}',
        *(
            f'seats.P{seat} = {{ provider = "market", model = "judge-{seat}", max_tokens = {max_tokens}, '
            f"price = {{ input = {input_price}, output = {output_price} }}{more} }}"
            for seat in range(1, seats + 1)
        ),
    ]
    if not gateway:
        lines += [f'items = "{name}.jsonl"', STUDIES[study].format(passes=passes, sample=min(100, len(texts) - 1))]
    (folder / f"{name}.toml").write_text("\n".join(lines) + "\n")
    return folder / f"{name}.toml"
