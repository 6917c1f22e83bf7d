"""A user's script, which calls the gateway's real endpoint as an OpenAI client would, and checks what it is told."""

import json
from collections import Counter
from random import Random

import anyio

from earmark.dispatcher.daemon.gateway import Endpoint
from tests.simulation.account import Account
from tests.simulation.promises import CAP_HOLDS, CHECKABLE, LOG_IS_TRUTH, NOT_INVENTED, NOT_TWICE, require
from tests.simulation.records import Chat
from tests.simulation.terms import ACCOUNT_DATA, KEY
from tests.simulation.world import Crash

_SWITCHES_TO_ANSWER = 5  # of task, before the endpoint has passed on all that it knows


class Connection:
    """One HTTP request, as the two callbacks of ASGI."""

    def __init__(self, chat: Chat):
        self.chat = chat
        self.status, self.headers, self.body = None, {}, b""
        self.ended = False
        self.error = None
        self.scope = anyio.CancelScope()
        self.taken_up, self.hung_up = anyio.Event(), anyio.Event()

    async def make(self, endpoint):
        headers = [(b"authorization", f"Bearer {self.chat.key}".encode())]
        request = {"type": "http", "method": "POST", "path": "/v1/chat/completions", "headers": headers}
        with self.scope:
            try:
                await endpoint(request, self._receive, self._send)
            except (Exception, Crash) as error:  # raised again between steps, where the simulation expects it
                self.error = error
        self.taken_up.set()

    async def _receive(self):
        if self.taken_up.is_set():
            await self.hung_up.wait()
            return {"type": "http.disconnect"}
        self.taken_up.set()
        return {"type": "http.request", "body": self.chat.body()}

    async def _send(self, message):
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.headers = {name.decode(): value.decode() for name, value in message["headers"]}
        else:
            self.body += message["body"]
            self.ended = not message.get("more_body")

    @property
    def invites_a_retry(self):
        """To some client, since not all of them read the header."""
        return self.headers.get("x-should-retry") == "true" or self.status in (408, 409, 429) or self.status >= 500

    def answer(self):
        """The text, if the script would take this for a whole reply."""
        if self.status != 200:
            return None
        if not self.chat.stream:
            return json.loads(self.body)["choices"][0]["message"]["content"] if self.ended else None
        *events, last = [line[6:] for line in self.body.splitlines() if line.startswith(b"data: ")] or [b""]
        if last != b"[DONE]":
            return None
        choices = [choice for event in events for choice in json.loads(event).get("choices", ())]
        return "".join(choice["delta"].get("content") or "" for choice in choices)


class Script:
    def __init__(self, random: Random, counts: Counter, account: Account, trace):
        self.random, self.counts, self.account, self.trace = random, counts, account, trace
        self.connections: list[Connection] = []

    def draw_chat(self, name, key):
        random, terms = self.random, self.account.studies[name].terms
        number, seat = len(self.account.chats), random.choice(list(terms.seats))
        text = f"Study {name}, call {number}. " + "Déjà lu. " * random.choice([1, 5, 40])
        chat = Chat(number, key, seat, text, random.choice([None, None, 15, 90]), stream=random.random() < 0.5)
        self.account.chats[text] = chat
        return chat

    async def call(self, chat, dispatcher, tasks):
        self.trace("call", chat.number, chat.seat, "stream" * chat.stream)
        self.connections.append(connection := Connection(chat))
        tasks.start_soon(connection.make, Endpoint(dispatcher))
        await connection.taken_up.wait()

    def hang_up(self):
        connection = self.random.choice(self.connections)
        self.trace("hang up", connection.chat.number)
        self.counts["faults.hung_up"] += 1
        connection.chat.hung_up = True
        connection.hung_up.set()

    def lose_the_daemon(self):
        for connection in self.connections:
            connection.scope.cancel()
        self.connections = []

    async def listen(self):
        for _ in range(_SWITCHES_TO_ANSWER if self.connections else 0):
            await anyio.lowlevel.checkpoint()
        for connection in self.connections:
            if connection.error is not None:
                raise connection.error

    def check(self):
        """Against what is on disk by now."""
        for connection in self.connections:
            self._check(connection)
        self.connections = [connection for connection in self.connections if not connection.ended]

    def _check(self, connection):
        chat, call = connection.chat, connection.chat.call
        require(KEY.encode() not in connection.body, CHECKABLE, "the script was shown the provider's key:", chat)
        if (answer := connection.answer()) is not None:
            require(call and call.phase == "responded", LOG_IS_TRUTH, "answered before its reply was on disk:", chat)
            require(answer == call.answer, NOT_INVENTED, f"the script was given {answer!r} for", call)
        if not connection.ended:
            return
        self.trace("told", chat.number, connection.status)
        self.counts[f"script_told.{connection.status}"] += 1
        chat.told = True
        if connection.invites_a_retry and call is not None:
            require(call.shown_free, NOT_TWICE, "the script was asked to resend", call)
        if connection.status == 402:
            require(call is None, CAP_HOLDS, "refused for lack of money, and yet reserved:", call)
        if connection.status != 200:
            require(ACCOUNT_DATA.encode() not in connection.body, CHECKABLE, "a refusal holds account data:", chat)
