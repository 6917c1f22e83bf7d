"""The format can change: older events are upgraded on read, and what needs a newer release is refused as such."""

import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from earmark import analysis
from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.rating import RatingKind
from earmark.analysis.state import gates
from earmark.dispatcher import commands
from earmark.ledger.design import Seat
from earmark.ledger.design.written import written
from earmark.ledger.format import events
from earmark.ledger.format.chain import GENESIS, link
from earmark.ledger.store.reader import Log
from tests.golden.test_old_files import OLD, STUDIES, moved_to, unpacked
from tests.support import Study, flat


def rewrite(study, change, rehash=slice(None)):
    """`change` edits the list of [kind, body]. The hashes in `rehash` are then made afresh."""
    with closing(sqlite3.connect(study.ledger)) as connection, connection:
        query = "SELECT seq, at, kind, body FROM events WHERE experiment = ? ORDER BY seq"
        rows = connection.execute(query, (study.id,)).fetchall()
        change(logged := [[kind, json.loads(body)] for _, _, kind, body in rows])
        connection.execute("DROP TRIGGER events_no_update")
        connection.execute("DELETE FROM summaries")
        head = GENESIS
        for row, (kind, body) in zip(rows, logged, strict=True):
            text = msgspec.json.encode(body)
            head = link(head, study.id, kind, row[1], text)
            connection.execute("UPDATE events SET kind = ?, body = ? WHERE seq = ?", (kind, text.decode(), row[0]))
            if row in rows[rehash]:
                connection.execute("UPDATE events SET hash = ? WHERE seq = ?", (head, row[0]))


def body_of(logged, kind):
    return [body for name, body in logged if name == kind][-1]


def registration(logged):
    return logged[0][1]["registration"]


def file_version(study):
    with closing(sqlite3.connect(study.ledger)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_rewording_a_check_breaks_no_old_ledger(tmp_path, monkeypatch):
    study = unpacked("failed-gate", tmp_path)
    monkeypatch.setattr(gates, "describe", lambda check: f"the bar of {check.at_least}")

    assert study.audit().cells.dropped == 3
    assert {row["reason"] for row in study.scores()} == {None, "halted by gate check, which it missed on the bar of 4"}
    assert study.events("gate_judged")[-1]["body"]["missed"] == ["clarity of i0: at least 4"]  # as stored
    assert analysis.verify(OLD / "failed-gate.bundle-without-answers.zip").id == study.id


def test_a_new_verdict_holds_the_numbers_of_its_checks(tmp_path):
    study = unpacked("failed-gate", tmp_path)
    with flat("0.001") as market:
        moved_to(market, study)

    assert study.events("gate_judged")[-1]["body"] == {"stage": "check", "seat": "P2", "passed": False, "missed": [2]}
    report = analysis.report(study.id, tmp_path / "report", ledger=study.ledger)["report.json"]
    assert json.loads(report.read_bytes())["gates"][-1]["missed"] == ["clarity of i0: at least 4"]


NEWER = {
    "format": lambda logged: logged[0][1].update(format=events.FORMAT + 1, registration={"design": 7}),
    "requires": lambda logged: registration(logged).update(requires=["images"], cells=None),
    "parser": lambda logged: registration(logged).update(parser=events.PARSER + 1),
    "design key": lambda logged: registration(logged)["design"]["seats"]["P1"].update(voice="alto"),
    "instrument": lambda logged: registration(logged)["design"]["instruments"]["quality"].update(kind="ranking"),
    "kind": lambda logged: logged[-1].__setitem__(0, "batch_submitted"),
    "field": lambda logged: body_of(logged, "responded").update(images=2),
    "value": lambda logged: body_of(logged, "run_stopped").update(cause="eclipse"),
}


@pytest.mark.parametrize("change", NEWER.values(), ids=NEWER)
def test_what_needs_a_newer_release_is_refused_and_not_called_broken(tmp_path, change):
    rewrite(study := unpacked("failed-gate", tmp_path), change)

    for command in ("audit", "scores", "status", "pause"):
        assert "upgrade earmark" in study.cli(command, study.id, exit_code=2).stderr


BROKEN = {
    "wrong type": lambda logged: body_of(logged, "responded").update(attempt="five"),
    "missing field": lambda logged: body_of(logged, "responded").pop("answer"),
    "format 0": lambda logged: logged[0][1].update(format=0),
    "no kind": lambda logged: logged[-1].__setitem__(0, "?!"),
    "no object": lambda logged: logged.__setitem__(-1, ["batch_submitted", []]),
    "old verdict turned": lambda logged: body_of(logged, "gate_judged").update(passed=True),
    "another check": lambda logged: body_of(logged, "gate_judged").update(missed=[1]),
    "no such check": lambda logged: body_of(logged, "gate_judged").update(missed=[3]),
}


@pytest.mark.parametrize("change", BROKEN.values(), ids=BROKEN)
def test_a_malformed_or_forged_event_is_still_broken(tmp_path, change):
    rewrite(study := unpacked("failed-gate", tmp_path), change)

    assert "upgrade" not in study.cli("audit", study.id, exit_code=1).stderr


@pytest.mark.parametrize("rehashed", [0, 1])
def test_an_event_altered_to_look_newer_is_broken(tmp_path, rehashed):
    rewrite(study := unpacked("failed-gate", tmp_path), NEWER["format"], slice(rehashed))

    assert "does not match its hash" in study.cli("audit", study.id, exit_code=1).stderr


def test_an_old_file_is_marked_as_newer_by_the_first_event_written_to_it(tmp_path):
    study = unpacked("failed-gate", tmp_path)
    stored = study.events()
    study.audit()
    assert file_version(study) == 1

    study.perform(commands.Close(study.id))
    assert file_version(study) == 2
    assert study.events()[: len(stored)] == stored


@pytest.mark.parametrize("name", [*STUDIES, "harbour"])
def test_a_design_that_uses_nothing_new_is_written_as_format_1_wrote_it(tmp_path, name):
    with Log(unpacked(name, tmp_path).ledger if name in STUDIES else copy_of_harbour(tmp_path)) as log:
        frozen, *_ = log.entries(name)

    assert msgspec.json.encode(written(frozen.event.registration.design)) in frozen.body


def copy_of_harbour(folder):
    (copy := folder / "ledger.sqlite").write_bytes((OLD.parent / "ledger.sqlite").read_bytes())
    return copy


def test_a_key_added_later_is_written_only_when_set():
    class Later(Seat, frozen=True, kw_only=True):
        voice: str = "alto"
        images: list[str] = []

    seat = Later(provider="market", model="acme/judge", max_tokens=5)

    assert written(seat) == written(Seat(provider="market", model="acme/judge", max_tokens=5))
    assert written(replace(seat, voice="", images=["a"])) == written(seat) | {"voice": "", "images": ["a"]}


def test_an_experiment_keeps_its_parser_until_a_free_amendment_moves_it(tmp_path, monkeypatch):
    with flat("0.001", lambda question: "four") as market:
        study = Study(tmp_path / "old", market, items=1)
        study.run()
        frozen = study.events("frozen")[0]["body"]["registration"]
        assert (frozen["parser"], "parser" in frozen["design"]) == (2, False)
        refusal = study.cli("amend", study.edit(parser=3).path, "--reason", "too soon", exit_code=2).stderr
        assert "upgrade earmark" in refusal

        first, four = RatingKind.read, (Score("clarity", 4),)
        monkeypatch.setattr(RatingKind, "read", lambda kind, answer: four if kind.parser == 3 else first(kind, answer))
        monkeypatch.setattr(events, "PARSER", 3)
        study.amend(parser=None, title="Another title")
        assert study.status().cells.invalid == 1
        amended = study.amend(parser=3)
        assert (amended.kinds, len(amended.reread), market.account.calls) == (["parser"], 1, 1)
        assert [row["value"] for row in (*study.scores(), *study.scores(as_frozen=True))] == [4, None]
        assert Study(tmp_path / "new", market, items=1).run().status.cells.valid == 1
