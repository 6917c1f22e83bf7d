"""A freeze or an amendment is drafted while other work goes on, and drafts no more than it must."""

import threading
from contextlib import asynccontextmanager

import anyio
import pytest

from earmark import dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.engine.decisions import freeze
from earmark.dispatcher.registration import draft
from earmark.dispatcher.registration.prompts import Prompter
from earmark.ledger import read_design
from earmark.ledger.errors import Refused
from earmark.ledger.store import writer
from tests.dispatcher.engine.test_between_steps import Stepped
from tests.support import Study, seat


@asynccontextmanager
async def drafting(monkeypatch, run, command):
    """The body runs while the command's thread waits, with its snapshot taken. Yields a list for its outcome."""
    prepare, started, go_on, outcome = freeze.prepare, threading.Event(), threading.Event(), []

    def waiting(*arguments):
        monkeypatch.setattr(freeze, "prepare", prepare)
        started.set()
        assert go_on.wait(60), "the event loop was held up"
        return prepare(*arguments)

    async def perform():
        try:
            outcome.append(await run.dispatcher.perform(command))
        except Refused as refusal:
            outcome.append(str(refusal))

    monkeypatch.setattr(freeze, "prepare", waiting)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(perform)
        try:
            assert await anyio.to_thread.run_sync(started.wait, 60)
            yield outcome
        finally:
            go_on.set()


def raced(monkeypatch, run, command, meanwhile):
    """`meanwhile` is a command, or else the run is finished."""

    async def race():
        async with drafting(monkeypatch, run, command) as outcome:
            if meanwhile is None:
                run.finish()
            else:
                await run.dispatcher.perform(meanwhile)
        return outcome[0]

    return anyio.run(race)


def amending(run, **changes):
    return commands.Amend(read_design(run.study.edit(**changes).path), "a test")


def freezing(run, **changes):
    return commands.Freeze(read_design(Study(run.study.folder / "other", id="other", **changes).path))


@pytest.fixture
def run(tmp_path):
    stepped = Stepped(tmp_path)
    with stepped.log:
        yield stepped


def test_a_run_finishes_while_another_design_is_drafted(run, monkeypatch):
    assert "is frozen" in raced(monkeypatch, run, freezing(run), None).message
    assert len(run.study.scores()) == 12


def test_other_work_goes_on_between_the_steps_that_store_the_contents(run, monkeypatch):
    monkeypatch.setattr(writer, "_BYTES_A_STEP", 1)
    monkeypatch.setattr(writer, "_REFS_A_STEP", 100)
    stored = set()

    async def watch():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.dispatcher.perform, freezing(run, items=300))
            with anyio.fail_after(60):
                while not run.log.has("other"):
                    await run.dispatcher.perform(commands.SetBudget("day", str(len(stored) + 1)))
                    stored.update(run.log.query("SELECT count(*) FROM contents"))
                    await anyio.lowlevel.checkpoint()

    anyio.run(watch)
    assert len(stored) > 3
    run.study.cli("export", "other", "--out", run.study.folder / "bundle")


def test_an_amendment_counts_and_reads_the_replies_that_landed_while_it_was_drafted(run, monkeypatch):
    run.answer(run.scheduler.step(3))
    in_flight = run.scheduler.step(2)
    command = amending(run, instruments={"quality": {"scales": {"clarity": [1, 3]}}})

    async def race():
        async with drafting(monkeypatch, run, command) as outcome:
            run.answer(in_flight)
            run.finish()
        return outcome[0]

    amendment = anyio.run(race)
    assert amendment.seen.scored == 12
    assert [(one.was_valid, one.is_valid) for one in amendment.reread] == [(True, False)] * 12


def test_an_amendment_cannot_orphan_a_call_made_while_it_was_drafted(run, monkeypatch):
    run.study.write_items([{"id": "i0", "text": "Passage number 0."}])
    assert "would orphan" in raced(monkeypatch, run, amending(run), None)


def test_an_amendment_cannot_lower_the_cap_below_what_was_spent_while_it_was_drafted(run, monkeypatch):
    assert "already committed" in raced(monkeypatch, run, amending(run, budget={"cap": "0.000001"}), None)


def test_of_two_amendments_at_once_the_later_is_refused(run, monkeypatch):
    slow, quick = amending(run, concurrency=2), amending(run, concurrency=3)
    assert "amended by someone else" in raced(monkeypatch, run, slow, quick)
    assert run.experiment.design.concurrency == 3


def test_an_experiment_closed_meanwhile_is_not_amended(run, monkeypatch):
    assert "closed" in raced(monkeypatch, run.finish(), amending(run, concurrency=2), commands.Close("study"))


@pytest.mark.parametrize(("items", "words"), [(6, "already frozen"), (7, "differs from the frozen design")])
def test_of_two_freezes_at_once_only_one_is_recorded(run, monkeypatch, items, words):
    assert words in str(raced(monkeypatch, run, freezing(run), freezing(run, items=items)))
    assert run.log.query("SELECT count(*) FROM events WHERE experiment = 'other' AND kind = 'frozen'") == [(1,)]


@pytest.mark.parametrize(
    ("changes", "renders"),
    [
        ({"concurrency": 3, "title": "New", "budget": {"cap": "2", "headroom": "0.5"}}, False),
        ({"seats": {"P1": {"cap": "0.5", "max_tokens": 90, "aliases": ["acme/j"], "price": {"input": "3"}}}}, False),
        ({"stages": [{"name": "rate", "instrument": "quality", "barrier": True}]}, False),
        ({"figures": {"mean": {"statistic": "mean"}}}, False),
        ({"seats": {"P1": {"temperature": 0.5}}}, True),
        ({"seats": {"P2": seat("acme/other")}}, True),
        ({"covariates": ["text"]}, True),
        ({"blinding": {"banned": ["unheard of"]}}, True),
        ({"instruments": {"quality": {"prompt": "Judge: {{ text }}"}}}, True),
    ],
)
def test_an_amendment_renders_prompts_only_if_a_cell_may_change(tmp_path, monkeypatch, changes, renders):
    study, rendered, messages = Study(tmp_path), [], Prompter.messages
    dispatcher.freeze(study.path, ledger=study.ledger)
    monkeypatch.setattr(Prompter, "messages", lambda *arguments: rendered.append(1) or messages(*arguments))
    dispatcher.freeze(study.path, ledger=study.ledger)
    short = dispatcher.amend(study.edit(**changes).path, reason="a test", dry_run=True, ledger=study.ledger)
    assert bool(rendered) == renders
    monkeypatch.setattr(draft, "_keeps_its_cells", lambda *_: False)
    assert dispatcher.amend(study.path, reason="a test", dry_run=True, ledger=study.ledger) == short
