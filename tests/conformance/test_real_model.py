"""A real model behind a server that we did not write.

Start the local model of docs/providers.md, and set EARMARK_TEST_LOCAL_MODEL=http://127.0.0.1:8931/v1 to opt in.
"""

import os

import pytest

from tests.support import Study, nanos, seat

URL = os.environ.get("EARMARK_TEST_LOCAL_MODEL")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = 'Rate the clarity of this sentence from 1 to 7. Reply only with JSON like {"clarity": 4}.\n\n{{ text }}'


@pytest.mark.skipif(not URL, reason="set EARMARK_TEST_LOCAL_MODEL to the base URL of `transformers serve`")
@pytest.mark.timeout(600)
def test_a_small_model_that_ignores_the_format_is_invalid_and_accounted_for(tmp_path):
    texts = [
        "The kettle is on.",
        "Whereas it, being so, was not.",
        "Rain delayed the ferry by an hour.",
        "Blue the of.",
    ]
    study = Study(
        tmp_path,
        kind="openai",
        items=[{"id": number, "text": text} for number, text in enumerate(texts)],
        providers={"market": {"base_url": URL, "api_key_env": None}},
        seats={"P1": seat(MODEL, aliases=[f"{MODEL}@main"], max_tokens=24)},
        instruments={"quality": {"prompt": PROMPT}},
    )
    status = study.run().status

    assert status.cells.valid + status.cells.invalid == 4
    assert status.cells.invalid > 0
    assert all((row["value"] is None) == (row["reason"] is not None) for row in study.scores())
    assert {row["model"] for row in study.scores()} == {f"{MODEL}@main"}
    assert study.committed() == nanos(status.spend.estimated) > 0
