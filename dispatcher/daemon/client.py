"""A session whose commands are carried out by the daemon that holds the ledger."""

import hmac
import json
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import msgspec

from earmark.analysis.state.replay import Replay
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Answer, Command
from earmark.dispatcher.daemon.address import Address
from earmark.dispatcher.daemon.protocol import IDEMPOTENCY_HEADER, KEYS_HEADER, PATHS, error_for
from earmark.dispatcher.engine.gateway.keys import KEY_PREFIX
from earmark.dispatcher.providers.kinds import adapter_types
from earmark.ledger.errors import EarmarkError, Refused
from earmark.ledger.store.reader import Log

_CONNECT_SECONDS = 2.0
_PROOF_SECONDS = 60.0  # a busy daemon must not be taken for a dead one
_NEED_KEYS = (
    commands.Freeze
    | commands.Amend
    | commands.OpenGateway
    | commands.Start
    | commands.Collect
    | commands.Retry
    | commands.Resume
    | commands.Reconcile
)

# An item's 1.10 must arrive as the number that it is, and not as text.
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=list).encode  # stored items are no list


class DaemonGone(EarmarkError):
    """It stopped answering after a command had left, so money may have been spent."""

    exit_code = 3


class DaemonSession:
    def __init__(self, ledger: Path, address: Address, environ: Mapping[str, str]) -> None:
        self.address = address
        self._ledger = ledger
        self._environ = environ
        # No proxy may see the token, and plain http has no use for root certificates.
        self._client = httpx.Client(
            base_url=address.url, trust_env=False, verify=False, timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS)
        )

    def close(self) -> None:
        self._client.close()

    def is_genuine(self) -> bool:
        """Another program may have taken the port of a daemon that died. It is sent nothing but a random number."""
        challenge = secrets.token_hex(16)
        try:
            reply = self._client.get("/healthz", params={"challenge": challenge}, timeout=_PROOF_SECONDS)
        except httpx.HTTPError:
            return False
        proof = reply.headers.get("earmark-proof", "")
        return hmac.compare_digest(proof.encode(), self.address.proof(self._ledger, challenge).encode())

    def perform(self, command: Command[Answer]) -> Answer:
        command.check()
        if isinstance(command, commands.Follow):
            return self._post(command, {})  # type: ignore[no-any-return]
        headers = {KEYS_HEADER: json.dumps(self._keys_for(command))}
        if isinstance(command, commands.Retry):
            headers[IDEMPOTENCY_HEADER] = secrets.token_hex(16)
        if not self.is_genuine():
            raise Refused(f"the daemon at {self.address.url} has stopped; run the command again")
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(self._post, command, headers)
            try:
                return answer.result()  # type: ignore[no-any-return]
            except KeyboardInterrupt:
                # The daemon will carry the command out regardless, and must not go on to spend after a Ctrl-C.
                if command.starts_a_run and answer.exception() is None:
                    self._post(commands.Interrupt(answer.result().id), {})
                raise

    def _keys_for(self, command: Command[Any]) -> dict[str, str]:
        """Only the variables that the experiment's own providers name."""
        if submission := getattr(command, "submission", None):
            designs = [submission.design]
        elif (name := command.experiment) is not None:
            with Log(self._ledger) as log:
                chain = log.chain(name)  # refuses an unknown name before it is put in a path
                if isinstance(command, _NEED_KEYS):
                    designs = [one.design for one in Replay.open(chain).experiment.registrations]
        if not isinstance(command, _NEED_KEYS):
            return {}
        usual = {kind: adapter.defaults.key_variable for kind, adapter in adapter_types().items()}
        variables = {one.api_key_env or usual.get(one.kind, "") for each in designs for one in each.providers.values()}
        if self._environ.get(usual["openai"], "").startswith(KEY_PREFIX):
            variables.discard(usual["openai"])  # this shell is set up to call a gateway, and that is no key for OpenAI
        return {variable: key for variable in variables if (key := self._environ.get(variable))}

    def _post(self, command: Command[Any], headers: dict[str, str]) -> Any:
        try:
            reply = self._client.post(
                PATHS[type(command)].format(id=command.experiment),
                content=_encode(command),
                headers={"authorization": f"Bearer {self.address.token}", **headers},
            )
        except httpx.HTTPError:
            reply = None
        if reply is None or reply.status_code == 401 or reply.headers.get("content-type") != "application/json":
            raise DaemonGone(
                f"the daemon at {self.address.url} stopped answering. `earmark status` shows where things stand, "
                "and `earmark serve` carries on the runs that it had"
            )
        if reply.status_code != 200:
            raise error_for(reply.status_code, reply.json()["error"])
        return msgspec.json.decode(reply.content, type=command.answer)
