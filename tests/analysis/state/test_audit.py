"""The audit replays from the file alone, and names the first bad event."""

import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.format.chain import GENESIS, link
from tests.support import Study, rates_four


@pytest.fixture
def study(tmp_path):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504, 3: Fault.MISSING_CHARGE})) as market:
        study = Study(tmp_path, market)
        study.run()
    return study


def edit(study, sql, *parameters, rehash=False):
    """As someone with the sqlite3 shell would. With `rehash`, they know the format too."""
    with closing(sqlite3.connect(study.ledger)) as connection, connection:
        for (trigger,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {trigger}")
        assert connection.execute(sql, parameters).rowcount > 0
        if rehash:
            head = GENESIS
            for seq, kind, at, body in connection.execute("SELECT seq, kind, at, body FROM events").fetchall():
                head = link(head, "study", kind, at, body.encode())
                connection.execute("UPDATE events SET hash = ? WHERE seq = ?", (head, seq))
            connection.execute("DELETE FROM summaries")


def seq_of(study, kind, nth=0):
    return study.events(kind)[nth]["seq"]


def test_a_copy_of_the_file_audits_to_the_totals_of_status(study, tmp_path):
    status = study.json("status", "study")
    study.ledger = shutil.copy(study.ledger, tmp_path / "copy.sqlite")
    audit = study.json("audit", "study")

    assert (audit["spend"], audit["cells"]) == (status["spend"], status["cells"])
    assert all(Decimal(audit["spend"][basis]) > 0 for basis in ("billed", "estimated", "held"))
    for line in audit["lines"]:
        assert Decimal(line["reserved"]) + Decimal(line["added"]) - Decimal(line["released"]) == Decimal(
            line["committed"]
        )
    for totals in (audit["lines"], *(audit[by].values() for by in ("by_seat", "by_stage", "by_day"))):
        assert sum(Decimal(one["committed"]) for one in totals) == Decimal(status["spend"]["committed"])


def test_the_cache_can_be_deleted(study):
    before = study.status()
    edit(study, "DELETE FROM summaries")
    assert study.status() == before


@pytest.mark.parametrize("body", [b"scribbled", b"[]", b"{}"])
def test_an_edited_cache_is_a_finding_that_says_what_to_do(study, body):
    edit(study, "UPDATE summaries SET body = ?", body)
    assert "delete the rows of table `summaries`" in study.cli("audit", "study", exit_code=1).stderr


def test_audit_as_of_an_event_or_a_time(study):
    reserved = study.events("reserved")[0]
    early = study.json("audit", "study", "--as-of", reserved["seq"])
    assert (early["spend"]["held"], early["cells"]["in_flight"]) == (early["lines"][0]["reserved"], 1)
    assert study.json("audit", "study", "--as-of", reserved["at"][:10])["attempts"] >= 1
    assert "not yet frozen" in study.cli("audit", "study", "--as-of", "2001-01-01", exit_code=2).stderr
    assert "neither" in study.cli("audit", "study", "--as-of", "yesterday", exit_code=2).stderr


@pytest.mark.parametrize("sql", ["UPDATE events SET at = ''", "DELETE FROM events", "DELETE FROM packs"])
def test_the_file_refuses_changes(study, sql):
    with (
        closing(sqlite3.connect(study.ledger)) as connection,
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
    ):
        connection.execute(sql)


@pytest.mark.parametrize(
    "change",
    ["body = replace(body, '\"amount\":', '\"amount\":1')", "at = '2020' || substr(at, 5)", "kind = 'reserved'"],
)
def test_an_edited_event_is_named(study, change):
    seq = seq_of(study, "released", 1)
    edit(study, f"UPDATE events SET {change} WHERE seq >= ? AND kind = 'released'", seq)
    assert f"event {seq} " in study.cli("audit", "study", exit_code=1).stderr


def test_a_removed_event_is_noticed_at_the_next(study):
    seq = seq_of(study, "failed")
    edit(study, "DELETE FROM events WHERE seq = ?", seq)
    assert f"event {seq + 1} " in study.cli("audit", "study", exit_code=1).stderr


def test_a_cut_tail_is_noticed(study):
    edit(study, "DELETE FROM events WHERE seq >= ?", seq_of(study, "reserved", -1))
    assert "removed" in study.cli("audit", "study", exit_code=1).stderr


def test_a_swapped_reply_is_named(study):
    seq = seq_of(study, "responded", 2)
    edit(study, "UPDATE events SET attached = (SELECT attached FROM events WHERE seq = ?) WHERE seq = ?", seq - 4, seq)
    assert f"event {seq} " in study.cli("audit", "study", exit_code=1).stderr


def test_an_altered_prompt_is_named(study):
    edit(study, "UPDATE packs SET data = (SELECT data FROM packs WHERE id = 2) WHERE id = 1")
    assert "event 1 (frozen)" in study.cli("audit", "study", exit_code=1).stderr


@pytest.mark.parametrize(
    ("kind", "field", "value", "rule"),
    [
        ("released", "$.amount", 5, "does not follow"),
        ("reserved", "$.amount", 5, "worst case"),
        ("reserved", "$.cell", "rate/nothing/P1/p1/r1", "not in the design"),
        ("responded", "$.attempt", 1, "cannot be responded"),
    ],
)
def test_a_rehashed_chain_still_has_to_follow_the_rules(study, kind, field, value, rule):
    seq = seq_of(study, kind, 1)
    edit(study, "UPDATE events SET body = json_set(body, ?, ?) WHERE seq = ?", field, value, seq, rehash=True)
    said = study.cli("audit", "study", exit_code=1).stderr
    assert f"event {seq} " in said
    assert rule in said


def test_a_reservation_past_the_cap_or_for_an_answered_cell_breaks_a_rule(study):
    first, second = study.events("reserved")[:2]
    edit(
        study,
        "UPDATE events SET body = json_set(body, '$.cell', ?) WHERE seq = ?",
        first["body"]["cell"],
        second["seq"],
        rehash=True,
    )
    assert "nobody asked" in study.cli("audit", "study", exit_code=1).stderr
    edit(
        study,
        "UPDATE events SET body = json_set(body, '$.registration.design.budget.cap', '0.001') WHERE seq = 1",
        rehash=True,
    )
    assert "cap of $0.001" in study.cli("audit", "study", exit_code=1).stderr


@pytest.mark.parametrize("damage", ["cut", "scribbled", "not a database"])
def test_a_damaged_file_gets_a_clear_message_and_is_left_as_it_is(study, damage):
    whole = study.ledger.read_bytes()
    damaged = {
        "cut": whole[:6000],
        "scribbled": whole[:4096] + b"\xff" * (len(whole) - 4096),
        "not a database": b"notes\n" * 99,
    }
    study.ledger.write_bytes(damaged[damage])
    for command in ("audit", "status", "run"):
        assert str(study.ledger) in study.cli(command, "study", exit_code=1 if command == "audit" else 2).stderr
    assert study.ledger.read_bytes() == damaged[damage]


def test_a_newer_format_is_refused(study):
    with closing(sqlite3.connect(study.ledger)) as connection:
        connection.execute("PRAGMA user_version = 99")
    for command in ("audit", "run"):
        assert "upgrade earmark" in study.cli(command, "study", exit_code=2).stderr


def test_model_text_cannot_steer_the_terminal(tmp_path):
    with Marketplace(judge=lambda question: "\x1b[2J\x9b31m\u202egone") as market:
        study = Study(tmp_path, market, items=1)
        study.run()
    shown = study.cli("log", "study", "--attempt", 1).stdout
    assert "\\x1b[2J\\x9b31m\\u202egone" in shown
    assert study.json("log", "study", "--attempt", 1)[2]["answer"] == "\x1b[2J\x9b31m\u202egone"
