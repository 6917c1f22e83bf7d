"""An independent account of the promises, from three sources that the dispatcher does not control.

They are what the user asked for, what the marketplace received and charged, and the rows that another SQLite
connection can see. Nothing here imports the ledger's money code or its rules; only contents are unpacked with its help.
"""

import json
import sqlite3
from collections import Counter
from hashlib import sha256

from earmark.ledger.format.content import unpack
from tests.simulation.bills import check_listed_cost, check_money, take_bill, take_decision, take_retraction
from tests.simulation.outages import OutageRules
from tests.simulation.promises import (
    AS_FROZEN,
    CAP_HOLDS,
    CHECKABLE,
    LOG_IS_TRUTH,
    NO_WASTE,
    NOT_INVENTED,
    NOT_TWICE,
    RUNS_END,
    require,
)
from tests.simulation.records import Call, Chat, Known, Study
from tests.simulation.terms import BUDGET, FIXTURE, KEY, WRITER

BY_HAND = "by hand"
FIRST_INVALID_REPLIES = 5  # that pause a seat
_ROWS = "SELECT seq, experiment, kind, at, CAST(body AS BLOB), hash, attached FROM events WHERE seq > ? ORDER BY seq"


def _has_further_ask(terms, last):
    invalid = last.phase == "responded" and last.score is None
    return invalid and last.seat != WRITER and last.further_asks < terms.ask_again


class Account:
    def __init__(self, path):
        self._path = path
        self._connection = sqlite3.connect(path, isolation_level=None)
        self.known = Known()
        self.outages = OutageRules()
        self.skips = Counter()  # by cause
        self.forgotten = 0  # what was charged for calls that a restore took out of the ledger
        self._last_written = self._last_restored = None  # the rows that a writer left, and that a backup brought
        self._restore_undone = False
        self.asked = {}  # by an experiment's id for its freeze, and otherwise by the command's reason
        self.chats: dict[str, Chat] = {}  # by text
        self.runs_asked = []  # each experiment and its `only`, until the writer has put all that it holds on disk

    def close(self):
        self._connection.close()

    def go_back_to(self, known: Known, marked_as_copy):
        """A backup has taken the ledger's place. If that lost nothing, only its mark can show it.

        Nor is anything lost if it undoes restores after which nothing was written. That may be noticed, and need not.
        """
        self._connection = sqlite3.connect(self._path, isolation_level=None)
        lost = known.rows != self.known.rows
        if self.known.rows != self._last_restored:
            self._last_written = list(self.known.rows)
        self._last_restored = list(known.rows)
        if lost:
            self._restore_undone = known.rows == self._last_written
            self.forgotten += self.charged()
            self.known = known
            self.forgotten -= self.charged()
        for study in self.studies.values() if (lost and not self._restore_undone) or marked_as_copy else ():
            study.restored = True

    @property
    def studies(self):
        return self.known.studies

    def charged(self):
        return sum(call.cost for call in self.calls())

    def calls(self):
        return [call for study in self.studies.values() for call in study.calls.values()]

    def drawn(self):
        return sum(study.committed() for study in self.studies.values() if study.terms.joins)

    def read(self):
        """Take in what has become durable, which is always a whole number of commits."""
        rows = self._connection.execute(_ROWS, (self.known.rows[-1][0] if self.known.rows else 0,)).fetchall()
        self.known.rows += rows
        heads = self.known.heads
        for seq, name, kind, at, body, digest, attached in rows:
            heads[name] = sha256(heads.get(name, bytes(32)) + f"{name}\n{kind}\n{at}\n".encode() + body).digest()
            require(heads[name] == digest, LOG_IS_TRUTH, "the chain is broken at", seq)
            contents = {ref: content.data for ref, content in unpack(attached).items()} if attached else {}
            require(KEY.encode() not in b" ".join([body, *contents.values()]), CHECKABLE, "the key is in event", seq)
            self._take(name, kind, at, json.loads(body), contents)
        for call in self.calls() if rows else ():
            check_money(call)

    def check_history(self):
        rows = self._connection.execute(_ROWS, (0,)).fetchall()
        require(rows[: len(self.known.rows)] == self.known.rows, LOG_IS_TRUTH, "an event was changed or removed")

    def leaves(self, request, today) -> Call:
        """The durable reservation that covers this request."""
        self.read()
        body = json.loads(request.body)
        text, waiting = body["messages"][-1]["content"], [call for call in self.calls() if call.phase == "dispatched"]
        waiting = [call for call in waiting if call.exchange is None and f"Study {call.terms.id}," in text]
        require(waiting, CAP_HOLDS, "a request left with no reservation on disk:", text[:60])
        call = waiting[0]
        seat = call.terms.seats[call.seat]
        sent = (text, body["model"], body["max_tokens"], request.url.split("/")[3])
        frozen = (call.prompt, seat.model, call.max_tokens, seat.kind)
        require(sent == frozen, AS_FROZEN, "the request is not the registered one for", call)
        require(call.day == today, CAP_HOLDS, "it is counted on another day:", call)
        if chat := self.chats.get(text):
            require(not chat.told, NOT_TWICE, "the script was told that it had not been sent:", chat)
            require(not chat.hung_up, CAP_HOLDS, "nobody is waiting for", chat)
        return call

    def _take(self, name, kind, at, event, contents):
        study = self.studies.get(name)
        call = study.calls.get(event.get("attempt")) if study else None
        match kind:
            case "budget_set":
                self.known.budgets[event["name"]] = event["amount"]
            case "gateway_key_issued":
                keys = self.studies[event["experiment"]].keys
                if self.asked[event["key_hash"]].revoke:
                    keys.clear()
                keys.add(event["key_hash"])
            case "frozen":
                self.studies[name] = Study(self.asked[name])
            case "amended":
                replies = sum(call.phase == "responded" for call in study.calls.values())
                require(sum(event["seen"].values()) == replies, AS_FROZEN, "an amendment misstates what was seen")
                study.terms, study.passed_gate = self.asked[event["reason"]], set()
            case "reserved" if call is None:
                if "gateway" in event:
                    call = self._open_chat(study, at[:10], event, contents[event["gateway"]["request"]])
                else:
                    call = self._open_cell(study, at[:10], event)
                self._reserve(study, call, event["amount"])
            case "reserved" | "released":
                change = event["amount"] if kind == "reserved" else -event["amount"]
                call.committed, call.basis = call.committed + change, event.get("basis", "held")
                call.peak = max(call.peak, call.committed)
                self.known.by_day[call.day] += change
                check_listed_cost(study, call)
            case "identified":
                call.request_id = event["request_id"]
            case "dispatched" | "doubted":
                call.phase = kind
            case "responded" | "failed":
                call.phase, call.reported = kind, event.get("cost")
                if kind == "responded" and call.exchange and call.exchange.states_cost:
                    call.reported = call.cost
                call.request_id = event.get("request_id", call.request_id)
                call.cause, call.free = event.get("cause"), event.get("free", False)
                if kind == "responded":
                    call.answer = contents[event["answer"]].decode()
                    self._check_reply(call, call.answer)
            case "reconciled":
                take_bill(study, call, event)
            case "resolved":
                take_decision(call, event, self.asked[event["reason"]])
            case "bill_retracted":
                take_retraction(study, event, self.asked[event["reason"]])
            case "retry_allowed":
                for last in study.latest.values():
                    if last.cell in event["cells"] and last.phase == "responded":
                        raised = last.truncated and study.max_tokens(last.seat, last) > last.max_tokens
                        require(raised, NOT_TWICE, "a reply is to be bought again:", last)
                study.retries |= dict.fromkeys(event["cells"], self.asked[event["reason"]].in_doubt)
            case "paused":
                study.restored |= self._restore_undone and event["cause"] == "copy"
                require(study.restored or event["cause"] != "copy", RUNS_END, "taken for a copy:", name)
                study.paused.add(event.get("seat"))
            case "resumed":
                study.paused.discard(event.get("seat"))
                if event["reason"] == BY_HAND:
                    study.overran.discard(event.get("seat"))
                    study.restored &= "seat" in event
            case "closed":
                study.paused.add(None)
            case "cell_skipped":
                _, item, seat, *_ = event["cell"].split("/")
                require(not study.prompt(seat, item), RUNS_END, "it could have been sent:", event["cell"])
                self.skips[event["cause"]] += 1
            case "gate_judged" if event["passed"]:
                study.passed_gate.add(event["seat"])
            case "run_started":
                asked = [only for asked_of, only in self.runs_asked if asked_of == name]
                allowed = [only | study.only if only and study.running else only for only in asked]
                study.running, study.only = True, set(event.get("only", ()))
                require(study.only in allowed, AS_FROZEN, "nobody asked for this run:", event.get("only", name))
            case "run_stopped":
                study.running = False
                self._check_stop(study, event)
        if kind == "amended" or (kind == "resumed" and event["reason"] == BY_HAND):
            study.reviewed = len(study.calls)
        if study is not None:
            self.outages.take(study, kind, event)
        if kind in ("responded", "failed", "reconciled") and (event.get("cost", call.reported) or 0) > call.peak:
            study.overran.add(call.seat)

    def _open_chat(self, study, day, event, request):
        chat = self.chats[json.loads(request)["messages"][-1]["content"]]
        require(chat.call is None, NOT_TWICE, "the script sent it once:", chat)
        require(sha256(chat.key.encode()).hexdigest() in study.keys, CAP_HOLDS, "its key may not spend:", chat)
        require(chat.number > study.last_chat.get(chat.seat, -1), AS_FROZEN, "out of order:", chat)
        study.last_chat[chat.seat] = chat.number
        max_tokens = min(filter(None, (chat.max_tokens, study.terms.seats[chat.seat].max_tokens)))
        chat.call = Call(study.terms, event["attempt"], None, chat.text, chat.seat, day, max_tokens)
        return chat.call

    def _open_cell(self, study, day, event):
        terms, cell = study.terms, event["cell"]
        _, item, seat, pass_, _ = cell.split("/")
        question = study.question(seat, item, int(pass_[1:]))
        last = study.latest.get(question)
        max_tokens = study.max_tokens(seat, last)
        call = Call(terms, event["attempt"], cell, study.prompt(seat, item), seat, day, max_tokens)
        require(call.prompt, AS_FROZEN, "its text is missing, banned or past the bound:", call)
        call.after_length = last is not None and last.escalates
        self._check_invalid_replies(study, call)
        require(seat in (study.only or terms.seats), AS_FROZEN, "the run is for another seat:", call)
        if item != FIXTURE:
            require(not terms.gated or seat in study.passed_gate, AS_FROZEN, "before its gate:", call)
            require(last or study.unsent(seat)[0] == question[1:3], AS_FROZEN, "out of order:", call)
        if last is not None:
            further = not self._may_follow(study, last)
            require(not further or _has_further_ask(terms, last), NOT_TWICE, "nobody asked to resend", last)
            call.further_asks = last.further_asks + further
        study.latest[question] = call
        return call

    def _reserve(self, study, call, amount):
        terms, seat, day = study.terms, call.seat, call.day
        call.reserved = call.committed = call.peak = amount
        require(not study.restored, NOT_TWICE, "nobody has resumed it since the ledger was restored:", call)
        worst_case = terms.worst_case(seat, call.prompt, call.max_tokens)
        require(amount >= worst_case, CAP_HOLDS, "less than the worst case:", call)
        for title, limit, committed in (
            ("the cap", terms.cap, study.committed()),
            ("its seat's cap", terms.seats[seat].cap, study.committed(seat)),
            ("the day cap", self.known.budgets.get("day"), self.known.by_day[day]),
            ("the shared budget", (self.known.budgets.get(BUDGET) or 0) if terms.joins else None, self.drawn()),
        ):
            require(limit is None or committed + amount <= limit, CAP_HOLDS, f"past {title}:", call)
        require(terms.stop_at is None or study.committed() < terms.stop_at, CAP_HOLDS, "past the stop line:", call)
        require(seat not in study.overran, CAP_HOLDS, "nobody has resumed its seat since an overrun:", call)
        require(not study.paused & {seat, None}, AS_FROZEN, "it is paused or closed:", call)
        require(len(study.in_flight()) < terms.concurrency, AS_FROZEN, "too many at once:", call)
        study.calls[call.number] = call
        self.known.by_day[day] += amount

    def _may_follow(self, study, last):
        in_doubt_too = study.retries.pop(last.cell, None)
        if last.phase == "failed":
            return in_doubt_too is not None or (last.shown_free and study.terms.retry_refusals)
        if last.phase == "doubted":
            return in_doubt_too
        by_design = not last.after_length and study.terms.length_retry_tokens
        return last.truncated and (by_design or in_doubt_too is not None)

    def _check_invalid_replies(self, study, call):
        """A user who goes on all the same is asked again once the row has doubled."""
        replies = [one for one in study.calls.values() if one.seat == call.seat and one.phase == "responded"]
        if not any(one.score for one in replies):
            reviewed = sum(one.number <= study.reviewed for one in replies)
            since = sum(one.number > study.reviewed and one.charge.fault is None for one in replies)
            require(since < max(FIRST_INVALID_REPLIES, reviewed), NO_WASTE, f"after {since} invalid replies:", call)

    def _check_reply(self, call, answer):
        whole = call.heard and call.charge is not None and not call.exchange.response.broke
        require(whole, NOT_INVENTED, "no whole reply came for", call)
        said = call.exchange.said
        require(said.startswith(answer) if call.truncated else said == answer, NOT_INVENTED, "an altered reply:", call)

    def _check_stop(self, study, event):
        terms = study.terms
        if event["cause"] == "finished":
            passed_over = study.paused | event.get("set_aside", {}).keys()
            for seat in (terms.seats.keys() & (study.only or terms.seats)) - passed_over:
                ungated = terms.gated and seat not in study.passed_gate
                require(ungated or not study.unsent(seat), RUNS_END, f"{terms.id} finished with cells unsent for", seat)
                for (own, item, pass_, *_), last in study.latest.items():
                    in_force = own == seat and study.latest.get(study.question(seat, item, pass_)) is last
                    owed = in_force and _has_further_ask(terms, last) and study.prompt(seat, item)
                    require(ungated or not owed, RUNS_END, "it finished with no further ask after", last)
        elif event["cause"] == "cap":
            dearest = max(
                terms.worst_case(name, terms.prompt(item), max(seat.max_tokens, terms.length_retry_tokens or 0))
                for name, seat in terms.seats.items()
                for item in terms.texts
            )
            no_room = study.committed() + dearest > terms.cap and not study.in_flight()
            require(no_room, RUNS_END, "it stopped at a cap that had room, or might have had:", terms.id)

    def check_scores(self, name, rows):
        study = self.studies[name]
        wanted = (len(study.terms.judged()) + study.terms.gated) * len(study.terms.seats.keys() - {WRITER})
        require(len(rows) == wanted, NOT_INVENTED, f"{len(rows)} rows for {wanted} cells of", name)
        for row in rows:
            call = study.latest.get(study.question(row["seat"], row["item"], row["pass"]))
            value = call and call.score
            require(row["value"] == value and bool(row["reason"]) == (value is None), NOT_INVENTED, value, row)
