"""A bundle that was forged with care, or an archive that was damaged, is read or gets one of our errors."""

import json
import shutil
from contextlib import suppress

import pytest

from earmark import analysis
from earmark.ledger.errors import BrokenLog, EarmarkError, Refused
from tests.analysis.bundle.forging import mend_sums, read_events, rechain
from tests.fuzz.mutation import ODD_VALUES, accepted, damaged_text, damaged_value, rounds
from tests.support import ROOT

GOLDEN = ROOT / "tests/golden/bundle"


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(GOLDEN, tmp_path / "bundle")


def test_an_event_that_was_changed_and_hashed_afresh_never_passes_for_the_original(bundle):
    events, digest = read_events(bundle), json.loads((bundle / "bundle.json").read_text())["head"]
    registrations = [number for number, event in enumerate(events) if event["kind"] in ("frozen", "amended")]
    rechain(bundle, events)
    analysis.verify(bundle, expect=[digest])  # so a refusal below is of the change, and not of the way it was made
    forgeries = 0
    for chance in rounds(25):
        number = chance.choice(registrations) if chance.random() < 0.4 else chance.randrange(len(events))
        if not events[number]["body"]:
            continue
        forged = events[number] | {"body": damaged_value(events[number]["body"], chance, [*ODD_VALUES, None])}
        rechain(bundle, [*events[:number], forged, *events[number + 1 :]])
        with suppress(EarmarkError):  # a forgery may well keep the rules
            analysis.audit(bundle)
            analysis.scores(bundle)
        if json.loads((bundle / "bundle.json").read_text())["head"] != digest:
            forgeries += 1
            with pytest.raises(EarmarkError):
                analysis.verify(bundle, expect=[digest])
    assert forgeries > 15


def test_a_damaged_manifest_or_content_is_named(bundle):
    paths = [bundle / "bundle.json", bundle / "SHA256SUMS", *sorted((bundle / "contents").iterdir())]
    scores = analysis.scores(bundle)

    def scores_after_damage(chance):
        path = chance.choice(paths)
        whole = path.read_bytes()
        path.write_bytes(damaged_text(whole.decode(), chance).encode())
        if path.name != "SHA256SUMS":
            mend_sums(bundle)
        try:
            with suppress(BrokenLog, Refused):
                analysis.verify(bundle)
            return analysis.scores(bundle)
        finally:
            path.write_bytes(whole)
            mend_sums(bundle)

    for _, read in accepted(scores_after_damage, rounds(30), (BrokenLog, Refused), at_least=1):
        assert read == scores
    analysis.verify(bundle)


def test_a_damaged_archive_is_named_or_gives_the_same_scores(tmp_path):
    archive = tmp_path / "bundle.zip"
    shutil.make_archive(tmp_path / "bundle", "zip", GOLDEN)
    whole, scores = archive.read_bytes(), analysis.scores(archive)
    directory = whole.index(b"PK\x01\x02")

    def scores_after_damage(chance):
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(chance.choice([0, directory, len(whole) - 22]), len(whole))] = chance.randrange(
                256
            )
        archive.write_bytes(damaged)
        return analysis.scores(archive)

    for _, read in accepted(scores_after_damage, rounds(40), (BrokenLog, Refused), at_least=3):
        assert read == scores
