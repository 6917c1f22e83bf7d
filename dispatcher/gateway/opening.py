"""Freezing a gateway's design and issuing a key for it."""

from collections.abc import Mapping

from dispatcher import commands
from dispatcher.desk import Desk
from dispatcher.gateway.keys import Keys
from dispatcher.panel import unlocked_adapters
from dispatcher.registering import recording
from dispatcher.results import Done
from ledger.errors import Refused
from ledger.events import LEDGER_STREAM, GatewayKeyIssued, PriceSnapshot
from ledger.money import usd


def open_gateway(desk: Desk, keys: Keys, command: commands.OpenGateway, snapshots: Mapping[str, PriceSnapshot]) -> Done:
    books, submission, design = desk.books, command.submission, command.submission.design
    if design.stages or design.critic.seat is not None:
        raise Refused(
            f"{submission.name}: a gateway's design has a budget, providers and seats, and no stages or critic. "
            f"Take those out, or run them with `earmark run {submission.name}`"
        )
    if not design.seats:
        raise Refused(f"{submission.name}: it has no seat; add one for each model that the script may call")
    if books.has(design.id):
        desk.require_fit_to_send(books.replay(design.id))
    if desk.patient:  # otherwise the daemon that will send the calls is yet to start, with its own environment
        unlocked_adapters(design, desk.environ_of(design.id))
    frozen = recording.freeze(desk, commands.Freeze(submission, command.checks), snapshots)

    in_force = {hashed for hashed, name in keys.experiments.items() if name == design.id}
    if command.key_hash not in in_force or (command.revoke and len(in_force) > 1):
        issued = GatewayKeyIssued(design.id, command.key_hash, command.revoke)
        books.log.append(LEDGER_STREAM, issued, books.now())
        keys.apply(issued)
    replay = books.replay(design.id)
    desk.lift_free_pauses(replay)
    desk.refresh(design.id)
    cap, committed = replay.experiment.limits.cap, replay.experiment.spend.committed
    models = ", ".join(design.models())
    message = f"{design.id} is a gateway to {models}, with {usd(cap - committed)} left of a cap of {usd(cap)}"
    return Done(design.id, message, frozen.digest)
