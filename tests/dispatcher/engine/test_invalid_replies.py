"""A seat whose replies cannot be read pauses, says what would help, and goes on once that is done."""

import json
from itertools import count

import pytest

from earmark.dispatcher import commands
from earmark.ledger.errors import Refused
from tests.stepping import Stepper, reply
from tests.support import Study, seat

STARVED = reply("", "length", reasoning=50)
REFUSAL = reply("I would rather not say.")


def study_of(folder, **changes):
    return Study(folder, **{"kind": "openai", "items": 100, "concurrency": 32} | changes)


def run(study, provider, **options):
    """The result, and how many calls it took."""
    with Stepper(study, provider) as stepper:
        return stepper.run(**options), len(stepper.calls)


def always(response):
    return lambda now, body: response


def needs_200_tokens(now, body):
    request = json.loads(body)
    limit = request.get("max_tokens") or request["max_completion_tokens"]
    return reply() if limit >= 200 else STARVED


def retry(study):
    return study.perform(commands.Retry("study", start=False))


@pytest.mark.parametrize(
    ("response", "shown", "advice"),
    [
        (STARVED, "it is empty", "after 50 tokens of reasoning. Raise the seat's `max_tokens`"),
        (reply("", reasoning=50), "it is empty", "Raise the seat's `max_tokens`"),
        (reply('{"clarity": 4, "why', "length"), '"why', "Raise the seat's `max_tokens`"),
        (reply("Clarity: **4**"), "Clarity: **4**", "`pattern`"),
        (reply("I'd give it a 5."), "give it", "`pattern`"),
        (reply("Fairly clear, 6 out of 7"), "6 out of 7", "`pattern`"),
        (reply("I cannot rate passage 3."), "passage 3", "Change the prompt"),
        (reply('{"clarity": 85}'), "85", "Change the prompt"),
        (reply("No.\x1b[2J\nNever."), "No.\\x1b[2J\\nNever.", "Change the prompt"),
        (reply(""), "it is empty", "Change the prompt"),
    ],
)
def test_five_invalid_first_replies_pause_the_seat_with_the_remedy_that_fits(tmp_path, response, shown, advice):
    result, calls = run(study_of(tmp_path), always(response))

    assert calls == 5
    assert "first 5 replies are all invalid" in result.status.seats["P1"].paused
    assert {"`pattern`": "parser", "Change the prompt": "prompt"}.get(advice, "max_tokens") in result.status.seats[
        "P1"
    ].paused
    assert shown in result.next_steps[0] and advice in result.next_steps[0]
    assert sum(word in " ".join(result.next_steps) for word in ("max_tokens", "pattern", "the prompt")) == 1


@pytest.mark.parametrize(
    ("text", "advice"),
    [("I think the better one is B", "`pattern`"), ("A fair comparison is not possible.", "Change the prompt")],
)
def test_the_remedy_fits_a_choice_too(tmp_path, text, advice):
    choice = {"kind": "choice", "prompt": "{{ A }} or {{ B }}?", "arms": ["one", "two"], "scales": None}
    items = [{"id": f"i{n}", "one": f"x{n}", "two": f"y{n}"} for n in range(9)]
    result, _ = run(study_of(tmp_path, items=items, instruments={"quality": choice}), always(reply(text)))
    assert advice in result.next_steps[0]


def test_no_event_quotes_the_reply(tmp_path):
    run(study := study_of(tmp_path), always(REFUSAL))
    assert study.events("paused") and "rather not" not in json.dumps(study.events())


@pytest.mark.parametrize(("concurrency", "most"), [(1, 20), (64, 64 + 5)])
def test_a_long_row_of_later_ones_pauses_it_too(tmp_path, concurrency, most):
    numbers = count(1)
    study = study_of(tmp_path, items=300, concurrency=concurrency)
    result, calls = run(study, lambda now, body: reply() if next(numbers) <= 10 else REFUSAL)
    assert 20 <= calls - 10 <= most
    assert "replies are all invalid" in result.status.seats["P1"].paused


def test_scattered_invalid_replies_pause_nothing(tmp_path):
    numbers = count(1)
    result, calls = run(study_of(tmp_path), lambda now, body: REFUSAL if next(numbers) % 4 else reply())
    assert (calls, result.status.seats["P1"].paused) == (100, None)


def test_a_later_stage_with_another_instrument_has_its_own_first_five(tmp_path):
    other = {"kind": "rating", "prompt": "Tone: {{ text }}", "scales": {"tone": [1, 7]}}
    stages = [{"name": "rate", "instrument": "quality"}, {"name": "tone", "instrument": "other"}]
    assert run(study_of(tmp_path, instruments={"other": other}, stages=stages), always(reply()))[1] == 105


def test_restarts_neither_forget_the_row_nor_lift_the_pause(tmp_path):
    study = study_of(tmp_path)
    assert [run(study, always(STARVED), until=0.15)[1] for _ in range(4)] == [2, 2, 1, 0]


def test_each_resume_doubles_the_row_that_is_allowed(tmp_path):
    study, bought = study_of(tmp_path), []
    for _ in range(4):
        bought.append(run(study, always(REFUSAL))[1])
        study.perform(commands.Resume("study", seat="P1", start=False))
    assert bought == [5, 5, 10, 20]


def test_a_parser_amendment_lifts_the_pause_for_free_and_another_does_not(tmp_path):
    study, other_form = study_of(tmp_path), always(reply("I would put it at level 4."))
    run(study, other_form)
    study.amend(budget={"cap": "2.00"})
    assert run(study, other_form)[1] == 0
    study.amend(instruments={"quality": {"pattern": r"level (\d)"}})
    result, calls = run(study, other_form)
    assert (result.complete, calls) == (True, 95)


def test_retry_resends_what_was_cut_off_once_the_limit_is_raised_and_nothing_else(tmp_path):
    study, first = study_of(tmp_path, concurrency=1), iter([reply(), REFUSAL])
    assert run(study, lambda now, body: next(first, STARVED))[1] == 21
    with pytest.raises(Refused, match="Raise `max_tokens` of seat P1"):
        retry(study)

    study.amend(seats={"P1": seat(max_tokens=200)})
    assert "19 cells" in retry(study).message
    result, calls = run(study, needs_200_tokens)

    assert (calls, result.status.cells.valid, result.status.cells.invalid) == (98, 99, 1)
    assert study.audit().attempts == 119
    with pytest.raises(Refused, match="never re-rolled"):
        retry(study)


def test_a_gate_that_was_failed_on_cut_off_replies_is_judged_again(tmp_path):
    gate = {"name": "gate", "kind": "gate", "instrument": "quality"}
    gate["checks"] = [{"item": "i0", "measure": "clarity", "at_least": 3}]
    study = study_of(tmp_path, items=4, stages=[gate, {"name": "rate", "instrument": "quality"}])
    assert run(study, needs_200_tokens)[0].status.cells.dropped == 4

    study.amend(seats={"P1": seat(max_tokens=200)})
    retry(study)
    assert run(study, needs_200_tokens)[0].complete
    assert study.audit().attempts == 4 + 4 + 4


def test_a_declared_longer_try_is_not_taken_for_an_invalid_reply(tmp_path):
    assert run(study_of(tmp_path, failures={"length_retry_tokens": 200}), needs_200_tokens)[0].complete


def test_a_rehearsal_says_that_it_proves_nothing_about_real_replies(tmp_path):
    study = Study(tmp_path)
    assert "proves nothing about real replies" in study.cli("run", study.path, "--simulate").stdout
