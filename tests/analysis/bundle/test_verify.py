"""No edit to a bundle passes, and no bundle harms whoever checks it."""

import json
import os
import random
import shutil
import stat
import zipfile

import pytest

from earmark import analysis
from earmark.analysis.bundle import reader
from earmark.ledger.errors import BrokenLog, Refused
from tests.analysis.bundle.forging import (
    claim_software,
    edit_manifest,
    files,
    mend_descriptions,
    mend_sums,
    read_events,
    rechain,
)

OTHER_SOFTWARE = {"earmark": "0.0.9", "numpy": "1.0.0", "python": "3.99.0", "machine": "riscv64"}


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def flipped(data, chance):
    place = chance.randrange(len(data))
    return data[:place] + bytes([data[place] ^ 1 << chance.randrange(8)]) + data[place + 1 :]


def test_changing_dropping_adding_or_moving_any_event_fails(copy):
    chance, path = random.Random(7), copy / "events.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    for n, line in enumerate(lines):
        before, after, other = lines[:n], lines[n + 1 :], chance.choice([i for i in range(len(lines)) if i != n])
        swapped = list(lines)
        swapped[n], swapped[other] = lines[other], line
        for edited in (
            [*before, flipped(line, chance), *after],
            before + after,
            [*before, line, line, *after],
            swapped,
            before,
        ):
            path.write_bytes(b"".join(edited))
            with pytest.raises(BrokenLog, match=r"event"):
                analysis.verify(copy)


def test_editing_or_removing_any_file_fails(copy):
    chance = random.Random(7)
    for name, data in sorted(files(copy).items()):
        for edited in (flipped(data, chance), data + b"\n", None):
            (copy / name).unlink()
            if edited is not None:
                (copy / name).write_bytes(edited)
            with pytest.raises(BrokenLog):
                analysis.verify(copy)
        (copy / name).write_bytes(data)
    assert analysis.verify(copy).not_reproduced == []


def test_mending_the_checksums_hides_no_edit(copy):
    for name, data in sorted(files(copy).items()):
        if name != "SHA256SUMS":
            (copy / name).write_bytes(data + b" ")
            mend_sums(copy)
            with pytest.raises(BrokenLog, match=name):
                analysis.verify(copy)
            (copy / name).write_bytes(data)


@pytest.mark.parametrize("name", ["extra.txt", "report/more.html", "contents/reasoning.jsonl", "SHA256SUMS.sig"])
def test_an_added_file_fails(copy, name):
    (copy / name).write_text("more")
    for _ in ("as it is", "with mended checksums"):
        with pytest.raises(BrokenLog, match=name):
            analysis.verify(copy)
        mend_sums(copy)


def test_text_cannot_move_into_the_salt(copy):
    path = copy / "contents/answers.jsonl"
    *earlier, last = path.read_bytes().splitlines(keepends=True)
    line = json.loads(last)
    line |= {"salt": line["salt"] + line["text"][0].encode().hex(), "text": line["text"][1:]}
    path.write_bytes(b"".join(earlier) + json.dumps(line).encode() + b"\n")

    with pytest.raises(BrokenLog, match="missing or altered"):
        analysis.scores(copy)


def first(events, kind):
    return next(event for event in events if event["kind"] == kind)


def design(events):
    return events[0]["body"]["registration"]["design"]


@pytest.mark.parametrize(
    ("forge", "fault"),
    [
        (lambda events: design(events)["budget"].update(cap="0.005"), "the experiment's cap"),
        (lambda events: design(events)["seats"]["P1"].update(cap="0.003"), "the cap of seat P1"),
        (lambda events: first(events, "released")["body"].update(amount=2_400_000), "does not follow"),
        (lambda events: events.insert(0, first(events, "reserved")), "frozen once, before anything else"),
        (lambda events: events[0].update(at="2999-01-01T00:00:00.000Z"), "before the freeze"),
        (lambda events: design(events).update(instruments={}), "cannot be replayed"),
        (lambda events: events[-1].update(body='{"reason":' + "[" * 10**6), "not a well-formed event"),
    ],
)
def test_a_chain_hashed_afresh_must_still_follow_the_rules(copy, forge, fault):
    events = read_events(copy)
    forge(events)
    rechain(copy, events)

    with pytest.raises(BrokenLog, match=fault):
        analysis.verify(copy)


def test_only_a_posted_digest_shows_a_lawful_rewrite(harbour, copy, tmp_path):
    events = read_events(copy)
    first(events, "disposed")["body"]["reason"] = "Another reason."
    rechain(copy, events)
    analysis.export(copy, tmp_path / "forged")

    assert analysis.verify(tmp_path / "forged", expect=harbour.frozen.upper()).anchors[0].event == 1
    output = harbour.cli("verify", tmp_path / "forged", "--expect", harbour.closed, exit_code=1).output
    assert "does not pass through" in output
    harbour.cli("verify", tmp_path / "forged", "--expect", harbour.closed[:8], exit_code=2)


def test_claiming_other_software_hides_no_edit(copy):
    claim_software(copy, **OTHER_SOFTWARE)
    assert analysis.verify(copy).not_reproduced == []
    honest = files(copy)
    for name in sorted(honest.keys() - {"SHA256SUMS"}):
        for edited in (honest[name] + b" ", None):
            (copy / name).unlink()
            if edited is not None:
                (copy / name).write_bytes(edited)
            (mend_sums if name in ("datapackage.json", "ro-crate-metadata.json") else mend_descriptions)(copy)
            with pytest.raises(BrokenLog, match=name):
                analysis.verify(copy)
            for other, data in honest.items():
                (copy / other).write_bytes(data)
    (copy / "report/more.html").write_text("more")
    mend_sums(copy)
    with pytest.raises(BrokenLog, match=r"more\.html is no part"):
        analysis.verify(copy)


def test_a_newer_format_is_refused(harbour, copy):
    edit_manifest(copy, format=3, novelty=True)

    for command in ("verify", "audit", "scores"):
        assert "upgrade earmark" in harbour.cli(command, copy, exit_code=2).output


def test_links_devices_deep_json_and_endless_lines_are_refused(copy, tmp_path, monkeypatch):
    (tmp_path / "outside").write_bytes((copy / "scores.csv").read_bytes())
    for make in (lambda path: path.symlink_to(tmp_path / "outside"), os.mkfifo):
        (copy / "scores.csv").unlink()
        make(copy / "scores.csv")
        with pytest.raises(Refused, match="link or a device"):
            analysis.verify(copy)
    (copy / "scores.csv").unlink()

    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 1000)
    with pytest.raises(Refused, match="passes the limit"):
        analysis.verify(copy)
    (copy / "bundle.json").write_text('{"x":' + "[" * 10**6)
    with pytest.raises(Refused, match="nested too deeply"):
        analysis.verify(copy)
    with pytest.raises(Refused, match="not a bundle"):
        analysis.verify(tmp_path)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "mode", "size", "fault"),
    [
        ("../escaped", stat.S_IFREG, 1, "does not stay inside"),
        ("report/../../escaped", stat.S_IFREG, 1, "does not stay inside"),
        ("{tmp}/escaped", stat.S_IFREG, 1, "does not stay inside"),
        ("..\\escaped", stat.S_IFREG, 1, "does not stay inside"),
        ("link", stat.S_IFLNK, 1, "link or a device"),
        ("events.jsonl", stat.S_IFREG, 1, "twice"),
        ("zeros", stat.S_IFREG, 65 * 10**6, "would unpack to"),
    ],
)
def test_a_hostile_archive_is_refused(tmp_path, name, mode, size, fault):
    member = zipfile.ZipInfo(name.format(tmp=tmp_path))
    member.external_attr = mode << 16
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("events.jsonl", b"")
        archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED)

    with pytest.raises(Refused, match=fault):
        analysis.verify(tmp_path / "bundle.zip")
    assert not (tmp_path / "escaped").exists()


def test_a_folder_that_someone_zipped_verifies(harbour, copy):
    assert analysis.verify(shutil.make_archive(copy, "zip", copy.parent, copy.name)).head == harbour.closed


def test_endless_sql_is_refused(copy):
    events = read_events(copy)
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n"
    first(events, "amended")["body"]["registration"]["design"]["predictions"]["clear"] = {"sql": endless}
    rechain(copy, events)

    with pytest.raises(Refused, match=r"predictions\.clear"):
        analysis.verify(copy)
