"""Deliberate bugs, to show that the simulation can fail.

Each changes a rule that the writer and every replay share, or something that no replay sees. So the ledger finds
nothing wrong with itself, and only the independent account can catch it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

from msgspec import structs

from earmark.analysis.instruments.parsing import Score
from earmark.analysis.instruments.reader import Answers, ParsedAnswer, Reader
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.dispatcher.daemon.gateway import Endpoint
from earmark.dispatcher.engine import recorder as recorder_module
from earmark.dispatcher.engine.decisions import freeze, resolve
from earmark.dispatcher.engine.decisions import reconcile as reconciling
from earmark.dispatcher.engine.gateway import queue
from earmark.dispatcher.engine.gateway.keys import Keys
from earmark.dispatcher.engine.gateway.queue import Gateway
from earmark.dispatcher.engine.gateway.relay import StreamRelay
from earmark.dispatcher.engine.recorder import Recorder
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.dispatcher.engine.seats.clients import SeatClients
from earmark.dispatcher.engine.seats.health import InvalidReplies
from earmark.dispatcher.engine.seats.outages import Outages
from earmark.dispatcher.engine.sender import Sender
from earmark.dispatcher.providers import completions
from earmark.dispatcher.providers.kinds import openrouter
from earmark.dispatcher.providers.safe_text import Scrubber
from earmark.dispatcher.registration.blinding import BannedStrings
from earmark.dispatcher.registration.generation import Writers
from earmark.ledger.errors import StorageError
from earmark.ledger.format.events import Failed, Released
from earmark.ledger.rules.attempt import Attempt, Phase
from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.rules.rows import Rows
from earmark.ledger.rules.spend import OwnLimits
from earmark.ledger.rules.tariff import Tariff
from earmark.ledger.store.copy_detection import Home
from tests.simulation.promises import (
    AS_FROZEN,
    CAP_HOLDS,
    CHECKABLE,
    LOG_IS_TRUTH,
    NO_WASTE,
    NOT_INVENTED,
    NOT_TWICE,
    NOT_ZERO,
    OUTAGES,
    RUNS_END,
)
from tests.simulation.themes import (
    EVERY_SEED,
    WITH_A_GATEWAY,
    WITH_A_LONG_OUTAGE,
    WITH_A_WRITER,
    WITH_BAD_REPLIES,
    WITH_FURTHER_ASKS,
    WITH_HIDDEN_COSTS,
    WITH_MANY_BILLS,
    WITH_RESTORES,
)


class Bug(NamedTuple):
    breaks: str
    planted: Callable  # a context manager
    seeds: range  # where it can show


BUGS: dict[str, Bug] = {}


def bug(breaks, owner, name, seeds=EVERY_SEED):
    """The function replaces `owner.name`, and is given the original first."""

    def register(wrong):
        def planted():
            right = getattr(owner, name)
            return patch.object(owner, name, lambda *arguments, **options: wrong(right, *arguments, **options))

        BUGS[wrong.__name__] = Bug(breaks, planted, seeds)

    return register


@bug(CAP_HOLDS, Scheduler, "step")
def sends_before_the_commit(turn, scheduler, room):
    with patch.object(scheduler.recorder, "commit"):
        jobs = turn(scheduler, room)
    return jobs or turn(scheduler, room)


@bug(CAP_HOLDS, SharedSpend, "limits")
def ignores_the_day_cap(limits, *arguments):
    return [limit for limit in limits(*arguments) if limit.kind != "day_cap"]


@bug(CAP_HOLDS, SharedSpend, "limits")
def ignores_a_shared_budget(limits, *arguments):
    return [limit for limit in limits(*arguments) if limit.kind != "budget"]


@bug(CAP_HOLDS, OwnLimits, "on")
def leaves_holds_out_of_the_cap(on, own, seats, spend):
    cap, *others = on(own, seats, spend)
    return [structs.replace(cap, committed=cap.committed - spend.by_basis["held"]), *others]


@bug(CAP_HOLDS, Tariff, "worst_case")
def reserves_without_the_framing(worst_case, tariff, *arguments):
    return worst_case(replace(tariff, framing=0), *arguments)


@bug(CAP_HOLDS, Recorder, "pause")
def carries_on_after_an_overrun(pause, recorder, replay, seat, cause, reason):
    if cause != "overrun":
        pause(recorder, replay, seat, cause, reason)


@bug(NOT_TWICE, Experiment, "wants_attempt")
def resends_calls_in_doubt(wants, experiment, cell):
    return wants(experiment, cell) or (cell in experiment.latest and experiment.latest[cell].phase is Phase.IN_DOUBT)


@bug(NOT_TWICE, Experiment, "wants_attempt")
def resends_billed_failures(wants, experiment, cell):
    return wants(experiment, cell) or experiment.latest[cell].phase is Phase.FAILED


@bug(NOT_TWICE, Experiment, "may_retry")
def retries_calls_in_doubt_unasked(may_retry, experiment, cell, in_doubt):
    return may_retry(experiment, cell, in_doubt=True)


@bug(NOT_ZERO, Attempt, "due")
def releases_on_a_timeout(due, attempt):
    return (0, "billed") if attempt.failure and attempt.failure.cause == "timeout" else due(attempt)


@bug(NOT_ZERO, Attempt, "due")
def releases_holds_after_a_crash(due, attempt):
    return (0, "billed") if attempt.phase is Phase.IN_DOUBT else due(attempt)


@bug(NOT_ZERO, Attempt, "settlement")
def releases_twice(settlement, attempt):
    movement = settlement(attempt)
    return structs.replace(movement, amount=2 * movement.amount) if isinstance(movement, Released) else movement


@bug(NOT_ZERO, openrouter, "_bill", WITH_HIDDEN_COSTS)
def takes_own_key_calls_for_free(bill, charge, own_key, upstream):
    return bill(charge, False, upstream)


@bug(NOT_ZERO, reconciling, "reconcile", WITH_MANY_BILLS)
def reads_a_blank_cost_as_zero(reconcile, recorder, replay, rows, *rest):
    return reconcile(recorder, replay, [structs.replace(row, cost=row.cost or 0) for row in rows], *rest)


@bug(NOT_ZERO, Tariff, "output_tokens", WITH_HIDDEN_COSTS)
def estimates_without_hidden_reasoning(output_tokens, tariff, usage, *arguments):
    return output_tokens(tariff, structs.replace(usage, total=0), *arguments)


@bug(NOT_ZERO, Scheduler, "_identify")
def drops_an_early_request_id(identify, *arguments):
    pass


@bug(NOT_ZERO, reconciling, "contradiction", WITH_MANY_BILLS)
def takes_a_bill_rounded_to_cents(contradiction, *arguments):
    return None


@bug(NOT_ZERO, Attempt, "without_file", WITH_MANY_BILLS)
def frees_what_a_retracted_bill_covered(without_file, attempt, number):
    left = without_file(attempt, number)
    return left if left.confirmations else structs.replace(left, failure=Failed(1, "unsent", True), reported_cost=None)


@bug(NOT_ZERO, resolve, "held_attempts")
def resolves_a_class_beyond_its_holds(held_attempts, experiment):
    return (attempt for attempt in experiment.attempts.records() if attempt.phase is not Phase.IN_FLIGHT)


@bug(NOT_ZERO, completions, "stated_cost", WITH_HIDDEN_COSTS)
def ignores_a_stated_cost(stated_cost, *arguments):
    return None


@bug(LOG_IS_TRUTH, SharedSpend, "__init__")
def forgets_shared_spend_on_restart(start, shared, budgets, summaries):
    start(shared, budgets, [])


@bug(LOG_IS_TRUTH, Rows, "changes")
def leaves_a_stale_row(changes, rows, limit=None):
    """The first attempt stays listed as unbilled and held, whatever becomes known of its cost."""
    if rows.store.temporary or rows.table.name != "state_attempts":
        return changes(rows, limit)
    return ((one[0], 1, 1, *one[3:]) if one[0] == 1 else one for one in changes(rows, limit))


@bug(LOG_IS_TRUTH, Recorder, "commit")
def ignores_a_failed_commit(commit, recorder, **options):
    try:
        commit(recorder, **options)
    except StorageError:
        if any(recorder.replay(name).experiment.in_flight for name in recorder.log.experiments()):
            raise


@bug(LOG_IS_TRUTH, freeze, "unclosed")
def stores_an_amendment_before_checking_it(unclosed, scheduler, name):
    list(scheduler.recorder.log.store([]))
    return unclosed(scheduler, name)


@bug(AS_FROZEN, SeatClients, "request")
def sends_another_token_limit(request, panel, cell, messages, max_tokens, **options):
    return request(panel, cell, messages, max_tokens + 1, **options)


@bug(AS_FROZEN, Scheduler, "start")
def starts_every_seat_when_one_is_resumed(start, scheduler, run, only=(), *more, **options):
    start(scheduler, run, (), *more, **options)


@bug(NO_WASTE, InvalidReplies, "reason_to_pause", WITH_BAD_REPLIES)
def goes_on_buying_invalid_replies(reason_to_pause, invalid, seat):
    return None


@bug(NOT_TWICE, Experiment, "_limit_rose", WITH_BAD_REPLIES)
def retries_a_cut_off_reply_at_the_same_limit(limit_rose, experiment, last):
    return last.finish == "length"


@bug(NOT_INVENTED, Reader, "read", EVERY_SEED[2::2])  # in other seeds a missing pause or further ask shows first
def scores_an_invalid_reply(read, *arguments):
    reading = read(*arguments)
    return reading if reading.reason is None else ParsedAnswer((Score("clarity", 4),))


@bug(NOT_TWICE, Experiment, "has_further_ask", WITH_FURTHER_ASKS)
def asks_again_without_end(has_further_ask, experiment, row, last):
    return has_further_ask(experiment, row, structs.replace(last, further_asks=0))


@bug(RUNS_END, Experiment, "has_further_ask", WITH_FURTHER_ASKS)
def never_asks_again(has_further_ask, *arguments):
    return False


@bug(CHECKABLE, Scrubber, "scrub")
def stores_an_echoed_key(scrub, scrubber, data):
    return data


@bug(CAP_HOLDS, Keys, "apply", WITH_A_GATEWAY)
def honours_a_revoked_key(apply, keys, issued):
    apply(keys, structs.replace(issued, revokes_earlier=False))


@bug(CAP_HOLDS, Endpoint, "_withdraw_at_hang_up", WITH_A_GATEWAY)
async def sends_for_a_script_that_hung_up(withdraw, *arguments):
    pass


@bug(CAP_HOLDS, queue, "purchase", WITH_A_GATEWAY)
def reserves_nothing_for_a_scripts_prompt(purchase, *arguments):
    return structs.replace(purchase(*arguments), prompt_bytes=0)


@bug(NOT_TWICE, queue, "denial_of", WITH_A_GATEWAY)
def asks_the_script_to_resend_a_billed_failure(denial_of, *arguments):
    denial = denial_of(*arguments)
    denial.status = 502
    return denial


@bug(LOG_IS_TRUTH, Gateway, "deliver", WITH_A_GATEWAY)
def answers_the_script_despite_a_failed_commit(deliver, gateway, fault):
    deliver(gateway, None)


@bug(NOT_INVENTED, StreamRelay, "feed", WITH_A_GATEWAY)
def loses_an_event_that_spans_two_chunks(feed, relay, chunk):
    return feed(relay, chunk.rpartition(b"\n\n")[0] + b"\n\n")


@bug(NOT_TWICE, Home, "mark", WITH_RESTORES)
def misses_an_older_state_put_in_its_place(mark, home, last_seq):
    mark(home, 0)


@bug(NOT_TWICE, recorder_module, "pause_for_copy", WITH_RESTORES)
def carries_on_in_a_copy(pause_for_copy, summary):
    return None


@bug(OUTAGES, Outages, "_why_give_up", WITH_A_LONG_OUTAGE)
def gives_up_at_the_first_try(why_give_up, outages, outage, *arguments):
    return "no reply" if outage.tries else ""


@bug(OUTAGES, Outages, "_why_give_up", WITH_A_LONG_OUTAGE)
def tries_whatever_it_holds(why_give_up, *arguments):
    return ""


@bug(OUTAGES, Outages, "_delay", WITH_A_LONG_OUTAGE)
def tries_without_a_delay(delay, *arguments):
    return 0.0


@bug(OUTAGES, Outages, "trying", WITH_A_LONG_OUTAGE)
def sends_many_tries_at_once(trying, outages, seat):
    return False


@bug(RUNS_END, Sender, "_wake_for_try", WITH_A_LONG_OUTAGE)
def never_wakes_for_a_try(wake_for_try, sender, seat):
    pass


@bug(RUNS_END, Home, "_examine")
def takes_the_original_for_a_copy(examine, home, last_seq):
    return examine(home, -1)


@bug(RUNS_END, Scheduler, "seconds_to_wait")
def never_sets_its_timer(seconds_to_wait, scheduler):
    return None


@bug(AS_FROZEN, BannedStrings, "found_in", WITH_A_WRITER)
def shows_a_judge_a_banned_text(found_in, banned, messages):
    return None


@bug(AS_FROZEN, Writers, "outline", WITH_A_WRITER)
def freezes_a_bound_that_bounds_nothing(outline, *arguments):
    return outline(*arguments)[0], 10**6


@bug(AS_FROZEN, Answers, "text_of", WITH_A_WRITER)
def shows_a_judge_an_altered_text(text_of, answers, attempt):
    return text_of(answers, attempt).replace("Text", "Test")
