"""What a gateway's refusals mean, and what to do about each."""

from msgspec import Struct

from earmark.ledger.rules.experiment import Experiment
from earmark.ledger.store.reader import Log

_AMEND = "then `earmark amend DESIGN --reason TEXT`"
_IN_THE_ERROR = "the error that the script got says what to change"
_MEANINGS = {
    "insufficient_quota": (
        "the call's worst case did not fit a cap, the stop line or a shared limit",
        f"raise the limit in the design, {_AMEND}; `earmark budget` shows the shared limits",
    ),
    "model_not_found": ("no seat has the model that was asked for", f"ask for a seat's model, or add a seat, {_AMEND}"),
    "banned_string": ("the request held a banned string", "take the string out of the script's prompt"),
    "invalid_api_key": ("its key was revoked", "`earmark gateway DESIGN` issues a new key"),
    "paused": ("the gateway or the seat was paused", ""),
    "closed": ("the gateway was closed", ""),
    "outage": ("the provider was failing", "calls go through again once the provider answers"),
    "no_offer": ("no offer was within the seat's price bounds", f"wait, or raise the seat's `price`, {_AMEND}"),
    "rate_limit_exceeded": ("too many calls were waiting", "let the script send fewer calls at once"),
    "shutdown": ("the daemon was stopping", ""),
    "storage": ("the ledger could not be written", "make room on the ledger's disk"),
    "blocked": ("the daemon could not send it", _IN_THE_ERROR),
}
_OTHERWISE = ("the request was not one that the gateway can price and send", _IN_THE_ERROR)


class Refusal(Struct, frozen=True):
    code: str
    count: int
    meaning: str


def refusals_of(experiment: Experiment) -> list[Refusal]:
    return [Refusal(code, count, explain(code)[0]) for code, count in sorted(experiment.refused.items())]


def explain(code: str) -> tuple[str, str]:
    """The cause, and the next step if there is one."""
    return _MEANINGS.get(code, _OTHERWISE)


def refused_since_last_call(log: Log, experiment: Experiment) -> list[str]:
    """The codes. With any, the gateway is still refusing."""
    last = experiment.attempts.get(experiment.attempt_count)
    query = (
        "SELECT DISTINCT counts.key FROM events, json_each(CAST(body AS TEXT), '$.counts') AS counts "
        "WHERE experiment = ? AND seq > ? AND kind = 'calls_refused'"
    )
    return [code for (code,) in log.query(query, experiment.id, last.first_seq if last else 0)]
