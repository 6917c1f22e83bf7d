"""The daemon's HTTP API, and commands that reach it from the CLI. One daemon, which has no key of its own."""

import json
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from earmark import analysis
from earmark.dispatcher.simulator import Fault, Marketplace, on_calls
from earmark.ledger.design.load import read_design
from tests.serving import serving, until
from tests.support import KEY, Study, rates_four

LENT = {"earmark-keys": json.dumps({"MARKET_KEY": KEY})}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("daemon") / "ledger.sqlite", without=["MARKET_KEY"]) as daemon:
        yield daemon


@pytest.fixture
def study_on(daemon, tmp_path):
    return lambda market=None, **changes: Study(tmp_path, market, ledger=daemon.ledger, id=tmp_path.name, **changes)


def submit(daemon, study, **fields):
    body = msgspec.json.encode({"submission": read_design(study.path), **fields})
    return daemon.api.post("/api/experiments", content=body, headers=LENT)


def finish(daemon, study):
    return daemon.api.post(f"/api/experiments/{study.id}/follow", json={"seconds": 30}).json()["result"]


def read_events(daemon, count, **request):
    with daemon.api.stream("GET", "/api/events", **request) as stream:
        data = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        return [next(data) for _ in range(count)]


def test_only_healthz_answers_without_the_token(daemon):
    paths = daemon.api.get("/openapi.json").json()["paths"]
    asked = [(method, path) for path, methods in paths.items() for method in methods if method != "parameters"]
    asked += [("get", "/"), ("get", "/openapi.json"), ("get", "/api/page/pulse"), ("get", "/v1/models")]
    for client in (daemon.client(), daemon.client("wrong")):
        statuses = {(method, path): client.request(method, path.format(id="x")).status_code for method, path in asked}
        assert statuses.pop(("get", "/healthz")) == 200
        assert set(statuses.values()) == {401}
    assert daemon.token not in daemon.client().get("/").text
    assert stat.S_IMODE(daemon.file.stat().st_mode) == 0o600
    assert daemon.token not in str(daemon.logs())


@pytest.mark.parametrize("header", [{"host": "example.test"}, {"origin": "http://example.test"}, {"origin": "null"}])
def test_another_site_is_refused_even_with_the_token(daemon, header):
    assert daemon.api.get("/api/experiments", headers=header).status_code == 403
    assert daemon.api.get("/api/experiments", headers={"origin": daemon.url}).status_code == 200


def test_a_run_uses_the_callers_key_and_stores_it_nowhere(daemon, study_on):
    with Marketplace(judge=rates_four, key=KEY) as market:
        study = study_on(market)
        assert study.json("run", study.path)["cells"]["valid"] == 6
    assert daemon.logs("command")[-1]["experiment"] == study.id
    assert not [file for file in daemon.ledger.parent.iterdir() if KEY.encode() in file.read_bytes()]


def test_a_key_is_lent_to_one_experiment_only(daemon, study_on, monkeypatch):
    with Marketplace(judge=rates_four) as market:
        study = study_on(market)
        study.run()
        monkeypatch.delenv("MARKET_KEY")
        refusal = study.cli("run", study.edit(id="another").path, exit_code=2)
    assert "MARKET_KEY is not set" in refusal.output


def test_commands_answer_as_they_do_without_a_daemon(daemon, tmp_path):
    def transcript(ledger):
        with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504})) as market:
            study = Study(tmp_path, market, ledger=ledger, id="same")
            (tmp_path / "items.jsonl").write_text('{"id": 1, "text": 1.10}\n{"id": 2, "text": "\\u00e9"}\n')
            said = [study.json("run", study.path, exit_code=3)[part] for part in ("cells", "spend", "missing")]
            for exit_code, *command in [
                (0, "pause", "same"),
                (2, "pause", "same", "--seat", "nobody"),
                (0, "resume", "same"),
                (0, "retry", "same", "--no-run"),
                (0, "reconcile", "same"),
                (2, "resolve", "same", 9, "--cost", "0", "--reason", "none"),
                (2, "run", study.edit(budget={"cap": "2"}).path),
                (0, "amend", study.path, "--reason", "more", "--dry-run"),
                (0, "budget", "set", "thesis", "3"),
            ]:
                said.append(re.sub(r"gen-\S+", "ID", study.cli(*command, exit_code=exit_code).output))
            (tmp_path / "same.earmark.lock").unlink()  # it is run again in another ledger, on purpose
            return said, [arrival.question.text for arrival in market.requests]

    assert transcript(daemon.ledger) == transcript(tmp_path / "alone.sqlite")


def test_scores_of_an_unfinished_run_need_a_recorded_reveal(daemon, study_on):
    study = study_on()
    path = f"/api/experiments/{study.id}"
    assert submit(daemon, study).json() | {"message": ""} == submit(daemon, study).json() | {"message": ""}
    assert daemon.api.get(f"{path}/scores").status_code == 409
    for _ in range(2):
        assert daemon.api.post(f"{path}/reveal", json={"reason": "a look"}).status_code == 200
    assert daemon.api.get(f"{path}/scores").json() == study.json("scores", study.id)
    assert [event["body"] for event in study.events("scores_revealed")] == [{"reason": "a look"}]
    assert daemon.api.get(path).json() in daemon.api.get("/api/experiments").json()


@pytest.mark.parametrize(("retries", "status"), [(1, 409), (0, 200)])
def test_a_run_is_unfinished_while_a_failed_cell_may_be_retried(daemon, study_on, retries, status):
    with Marketplace(judge=rates_four, faults=on_calls({2: Fault.BILLED_504})) as market:
        study = study_on(market, items=2, failures={"retries": retries})
        study.run()
        assert daemon.api.get(f"/api/experiments/{study.id}/scores").status_code == status
        if retries:
            study.cli("retry", study.id)
            assert daemon.api.get(f"/api/experiments/{study.id}/scores").status_code == 200


@pytest.mark.parametrize("key", [{}, {"idempotency-key": "once"}], ids=["bare", "keyed"])
def test_a_repeated_retry_buys_nothing_more(daemon, study_on, key):
    with Marketplace(judge=rates_four, faults=lambda question: Fault.BILLED_504) as market:
        study = study_on(market, items=1)
        submit(daemon, study, start=True)
        finish(daemon, study)
        retry = lambda _: daemon.api.post(f"/api/experiments/{study.id}/retry", headers=key)  # noqa: E731
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(retry, range(4)))
        finish(daemon, study)
        answers.append(retry(None))
        assert {(answer.status_code, answer.json()["digest"]) for answer in answers} == {
            (200, answers[0].json()["digest"])
        }
        assert ("nothing more is sent" if not key else "1 cell will be sent") in answers[-1].json()["message"]
        assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
        assert study.status().attempts == 2
        for _ in range(2):
            study.cli("retry", study.id, exit_code=3)
        assert market.arrived == 4
    if key:
        assert "different request" in daemon.api.post(f"/api/experiments/{study.id}/pause", headers=key).text


def test_bad_requests_are_refused_and_write_nothing(daemon, study_on, tmp_path):
    marker = tmp_path / "ran"
    study = study_on()
    submit(daemon, study)
    path, head = f"/api/experiments/{study.id}", study.status().head
    for body in (b"{", b"[]", b'{"seat": 3}', b'{"id": "other"}', b'{"file": "bill.csv"}', b'{"reason": "\xff"}'):
        answer = daemon.api.post(f"{path}/pause", content=body)
        assert (answer.status_code, list(answer.json())) == (400, ["error"])
    assert daemon.api.post(f"{path}/pause", json={"reason": "x" * 1_000_001}).status_code == 413
    assert daemon.api.post("/api/experiments/nothing/pause").status_code == 404
    assert daemon.api.get("/api/events?after=-1").status_code == 400
    assert study.status().head == head

    study.edit(id="checked", checks=[{"name": "touch", "command": f"touch {marker}"}])
    assert "must be run" in submit(daemon, study).json()["error"]
    assert not marker.exists()
    design = msgspec.to_builtins(read_design(study.path).design) | {"items": str(tmp_path / "items.jsonl")}
    assert "not a path" in daemon.api.post("/api/experiments", json={"submission": {"design": design}}).text


def test_the_stream_resumes_and_an_unread_one_holds_nothing_up(daemon, study_on):
    with Marketplace(judge=rates_four) as market, socket.socket() as unread:
        unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        unread.connect(("127.0.0.1", daemon.api.base_url.port))
        unread.send(
            f"GET /api/events HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {daemon.token}\r\n\r\n".encode()
        )
        study = study_on(market, items=200, concurrency=16)
        assert study.run().complete
    logged = [event | {"experiment": study.id} for event in study.events()]
    only = {"experiment": study.id}
    assert read_events(daemon, len(logged), params=only) == logged
    assert read_events(daemon, 2, params=only | {"after": logged[9]["seq"]}) == logged[10:12]
    assert read_events(daemon, 1, params=only, headers={"last-event-id": str(logged[600]["seq"])}) == [logged[601]]
    with ThreadPoolExecutor(1) as pool:
        awaited = pool.submit(read_events, daemon, 2, params={"after": logged[-1]["seq"]})
        daemon.api.post(f"/api/experiments/{study.id}/pause", headers={"idempotency-key": "private"})
        study.cli("close", study.id)
        assert [event["kind"] for event in awaited.result()] == ["paused", "closed"]


def test_a_backup_made_during_a_run_audits_clean(daemon, study_on, tmp_path):
    copy = tmp_path / "copy.sqlite"
    with Marketplace(judge=rates_four, faults=on_calls({4: Fault.STALL})) as market:
        study = study_on(market)
        study.cli("run", study.path, "--detach")
        market.wait_for(4)
        study.cli("backup", copy)
        metrics = daemon.api.get("/metrics").text
        market.release()
        until(lambda: study.status().state == "complete")
    cells = analysis.audit(study.id, ledger=copy).cells
    assert (cells.valid, cells.in_doubt, stat.S_IMODE(copy.stat().st_mode)) == (3, 1, 0o600)
    assert f'earmark_calls_in_flight{{experiment="{study.id}"}} 1.0' in metrics
    assert "already exists" in study.cli("backup", copy, exit_code=2).output


def test_a_second_daemon_is_refused_and_the_link_can_be_asked_for(daemon, study_on):
    assert daemon.url in study_on().cli("serve", exit_code=2).output
    assert study_on().cli("serve", "--link").output == f"{daemon.url}/#token={daemon.token}\n"
