"""A small simulated study with one of most things: a critic, a gate, failures, a bill, an amendment and a close."""

import json

from earmark import dispatcher
from earmark.dispatcher import commands
from earmark.dispatcher.simulator import Fault, Marketplace, Model, on_calls
from tests.support import Study, per_call

PROTOCOL = "We expect terse notices to read more clearly than padded ones."
TEMPLATE = "How clear is this notice from the harbour office?"
NOTICES = {
    "ferry": "The ferry leaves at nine from the north quay.",
    "tide": "Be it known that waters may presently commence their rising.",
    "café": "Le café du port ferme à 18 h ☕",
    "plain": "No swimming off the breakwater.",
}
PRICE = "0.002"


def judge(question):
    if "THE DESIGN" in question.text:
        return json.dumps({"verdict": "thin", "findings": [{"blocking": True, "text": "Three notices are few."}]})
    if NOTICES["café"] in question.text and question.times_asked == 2:
        return "=1+1 is all I can say"
    return json.dumps({"clarity": 2 if NOTICES["tide"] in question.text else 6})


def marketplace(**options):
    faults = on_calls({4: Fault.BILLED_504, 6: Fault.MISSING_CHARGE})
    return Marketplace(**{"any_model": Model(flat=PRICE), "models": {}, "judge": judge, "faults": faults} | options)


def conduct(folder, market, **changes):
    items = [
        {"id": name, "text": text, "set": "check" if name == "plain" else "main"} for name, text in NOTICES.items()
    ]
    gate = {"name": "check", "kind": "gate", "instrument": "quality", "where": {"set": "check"}}
    study = Study(
        folder,
        market,
        items=items,
        id="harbour",
        title="Harbour notices (simulated)",
        authors=["The earmark project"],
        license="CC0-1.0",
        protocol=PROTOCOL,
        budget={"cap": "0.05"},
        seats={"P1": per_call(PRICE, cap="0.04"), "C": per_call(PRICE, role="critic", model="acme/critic")},
        critic={"seat": "C"},
        instruments={"quality": {"prompt": TEMPLATE + "\n{{ text }}"}},
        stages=[
            gate | {"checks": [{"item": "plain", "measure": "clarity", "at_least": 5}]},
            {"name": "rate", "instrument": "quality", "where": {"set": "main"}, "passes": 2},
        ],
        figures={"clarity": {"where": {"stage": "rate"}}},
        predictions={"clear": {"figure": "clarity", "at_least": 3}, "superb": {"figure": "clarity", "above": 6}},
    ).edit(**changes)
    study.frozen = dispatcher.freeze(study.path, ledger=study.ledger).digest
    study.run()
    study.perform(commands.Dispose(study.id, "F1", "accept", "It is a pilot."))
    study.run()
    study.amend("Leave room for a retry.", budget={"cap": "0.06"})
    dispatcher.retry(study.id, reason="A gateway timed out.", ledger=study.ledger)
    dispatcher.reconcile(study.id, ledger=study.ledger)
    study.closed = study.perform(commands.Close(study.id, "Done.")).digest
    return study
