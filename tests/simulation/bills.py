"""What the account requires of one call's money, as bills, decisions and retractions come in."""

from earmark.dispatcher import commands
from tests.simulation.promises import LOG_IS_TRUTH, NO_WASTE, NOT_ZERO, require
from tests.simulation.records import Call, Confirmation, Study


def take_bill(study: Study, call: Call, event):
    file = event.get("file")
    trusted = file is not None and study.bill_files.setdefault(file, "reason" in event)
    _confirm(call, Confirmation(event["cost"], event["source"], file, trusted))


def take_decision(call: Call, event, asked: commands.Resolve):
    if asked.attempt:
        named = call.number == asked.attempt
    else:
        of_outcome = asked.all_held or (call.phase == "doubted" if asked.in_doubt else call.cause in asked.causes)
        named = call.basis == "held" and asked.seat in (None, call.seat) and of_outcome
    require(named, NOT_ZERO, "the decision was not about", call)
    _confirm(call, Confirmation(event["cost"], "decision"))


def take_retraction(study: Study, event, asked: commands.Retract):
    named = [file for file in study.bill_files if asked.file in (None, file)]
    require(named == [event["file"]], LOG_IS_TRUTH, "another bill file was retracted:", event)
    del study.bill_files[event["file"]]
    for call in study.calls.values():
        call.confirmations = [one for one in call.confirmations if one.file != event["file"]]


def _confirm(call, confirmation):
    if not call.confirmations:
        call.unconfirmed = call.committed
    call.confirmations.append(confirmation)


def check_listed_cost(study: Study, call: Call):
    """At a catalogue's prices, whole token counts leave nothing committed beyond the charge."""
    seat = call.terms.seats[call.seat]
    listed = seat.price is None and seat.accounting != "allowance" and call.terms is study.terms
    if listed and call.basis == "estimated" and call.within_bounds and not call.truncated:
        require(call.committed == call.cost, NO_WASTE, f"estimated above the {call.cost} charged:", call)


def check_money(call: Call):
    if not call.confirmations:
        require(call.committed >= call.unconfirmed, NOT_ZERO, "a retracted bill still frees money:", call)
        if call.told_nothing:
            require(call.committed >= call.reserved, NOT_ZERO, "released with no evidence:", call)
    if call.within_bounds and not call.misled:
        require(call.committed >= call.cost, NOT_ZERO, f"less is committed than the {call.cost} charged:", call)
    require(call.committed >= (call.stated or 0), NOT_ZERO, "less is committed than the provider stated:", call)
    if call.basis == "billed":
        standing = {one.cost for one in call.confirmations[-1:]} & call.other_figures
        promise = NOT_ZERO if call.committed < call.cost else LOG_IS_TRUTH
        require(call.committed in (call.cost, *standing), promise, f"billed, but charged {call.cost}:", call)
