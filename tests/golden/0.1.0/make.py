"""How release 0.1.0 wrote the files beside this one, against its simulated marketplace. They are never made again.

    cd CHECKOUT_OF_0.1.0 && PYTHONPATH=. python make.py FOLDER

Each study gives NAME.zip (the ledger, design and items), NAME.bundle.zip and NAME.json (the figures that 0.1.0 gave).
"""

import json
import os
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

import analysis
import dispatcher
from dispatcher.simulator import Fault, on_calls
from tests.serving import gateway_study, serving
from tests.support import KEY, Study, flat, per_call, seat

OUT = Path(sys.argv[1]).resolve()
PRICE = "0.002"
CLEAR = {
    "figures": {"clarity": {"where": {"stage": "rate"}}},
    "predictions": {"clear": {"figure": "clarity", "at_least": 4}},
}


def judge(question):
    number = int(next(word for word in question.text.replace(".", " ").split() if word.isdigit()))
    if question.text.startswith("Which"):
        first, second = question.text.splitlines()[1:]
        return "Neither" if number == 5 and "old" in first else "AB"[("new" in second) != (number % 4 == 3)]
    if question.text.startswith("Code"):
        rows = [{"unit": "1", "warmth": 2, "warmth_refs": ["u1s1"]}, {"unit": "2", "warmth": 0, "warmth_refs": []}]
        return json.dumps({"rows": rows[: 1 if number == 2 else 2]})
    if question.text.startswith("Explain"):
        return f"The text reads: {question.text}\nScore: {3 + number % 4}"
    return json.dumps({"clarity": 2 if question.model == "acme/harsh" else 5 + number % 2})


def keep(study, market, **bundles):
    def stated(value):
        return msgspec.to_builtins(value)

    name, audit = study.id, stated(study.audit())
    figures = {key: audit[key] for key in ("head", "spend", "cells", "attempts")} | {
        "marketplace_bill": market.bill,
        "committed": [[line["committed"], line["basis"]] for line in audit["lines"]],
        "scores": study.scores(),
        "verdicts": stated(analysis.analyse(name, ledger=study.ledger).verdicts),
        "verdicts_as_frozen": stated(analysis.analyse(name, ledger=study.ledger, as_frozen=True).verdicts),
        "figures": {key: stated(one.rows) for key, one in analysis.analyse(name, ledger=study.ledger).figures.items()},
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in figures.items())
    (OUT / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for suffix, options in ({"bundle": {}} | bundles).items():
        analysis.export(name, OUT / f"{name}.{suffix}.zip", ledger=study.ledger, **options)
    with closing(sqlite3.connect(study.ledger)) as connection:
        connection.execute("VACUUM INTO 'whole.sqlite'")
    with zipfile.ZipFile(OUT / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("whole.sqlite", "ledger.sqlite")
        archive.write("design.toml")
        archive.write("items.jsonl")


def gated(market, name):
    items = [{"id": f"i{n}", "text": f"Passage number {n}.", "set": "main" if n else "check"} for n in range(4)]
    checks = [{"item": "i0", "measure": "clarity", "at_most": 7}, {"item": "i0", "measure": "clarity", "at_least": 4}]
    stages = [
        {"name": "check", "kind": "gate", "instrument": "quality", "where": {"set": "check"}, "checks": checks},
        {"name": "rate", "instrument": "quality", "where": {"set": "main"}},
    ]
    seats = {"P1": per_call(PRICE), "P2": per_call(PRICE, model="acme/harsh")}
    study = Study(".", market, id=name, items=items, seats=seats, stages=stages, **CLEAR)
    study.edit(
        figures={"answers": {"statistic": "count", "where": {"stage": "rate"}}},
        predictions={"enough": {"figure": "answers", "at_least": 6}},
    ).run()
    return study


def failed_gate(market):
    keep(gated(market, "failed-gate"), market, **{"bundle-without-answers": {"withhold": ["answers"]}})


def loosened_gate(market):
    study = gated(market, "loosened-gate")
    study.design["stages"][0]["checks"][1]["at_least"] = 2
    study.amend("The bar was too high.")
    study.run()
    keep(study, market)


def choice(market):
    items = [{"id": f"i{n}", **{arm: f"The {arm} text {n}." for arm in ("new", "old", "plain")}} for n in range(6)]
    study = Study(
        ".",
        market,
        id="choice",
        items=items,
        instruments={"quality": None, "better": {"kind": "choice", "prompt": "Which is better?\n{{ A }}\n{{ B }}"}},
        conditions={"new-old": {"arms": ["new", "old"]}, "old-plain": {"arms": ["old", "plain"]}},
        stages=[{"name": "choose", "instrument": "better", "conditions": ["new-old", "old-plain"]}],
        figures={"wins": {"statistic": "share", "chooses": "new"}},
        predictions={"preferred": {"figure": "wins", "above": "0.5"}},
    )
    study.run()
    keep(study, market, **{"bundle-with-database": {"sqlite": True}})


def annotation(market):
    coding = {
        "kind": "annotation",
        "units": "turns",
        "measures": {"warmth": {"range": [0, 3]}},
        "evidence": {"min": 1, "max": 2},
        "prompt": "Code:{% for unit in units %}{% for span in unit.spans %} [{{ span.id }}] {{ span.text }}"
        "{% endfor %}{% endfor %}",
    }
    study = Study(
        ".",
        market,
        id="annotation",
        items=[{"id": f"i{n}", "turns": [f"Welcome to berth {n}.", "Move along."]} for n in range(4)],
        instruments={"quality": None, "coding": coding},
        stages=[{"name": "code", "instrument": "coding"}],
        figures={"warmth": {}},
        predictions={"warm": {"figure": "warmth", "at_least": 1}},
    )
    study.run()
    keep(study, market)


def imported(market):
    stages = [{"name": "rate", "instrument": "quality"}, {"name": "earlier", "instrument": "quality", "imported": True}]
    study = Study(".", market, id="import", items=3, stages=stages, **CLEAR)
    study.edit(figures={"earlier": {"where": {"stage": "earlier"}}}).run()
    Path("ratings.csv").write_text("item,judge,clarity\ni0,R1,3\ni1,R1,4\ni2,R1,NA\ni0,R2,6\n")
    study.cli("import", study.id, "ratings.csv", "--source", "made-up ratings")
    keep(study, market)


def gateway(market):
    market.faults = on_calls({4: Fault.BILLED_504})
    study = gateway_study(".", market, id="gateway")
    with serving(study.ledger) as daemon:
        access = dispatcher.open_gateway(study.path, ledger=study.ledger)
        with daemon.client(access.api_key) as client:
            messages = []
            for number in range(4):
                messages.append({"role": "user", "content": f"Rate passage {number}."})
                body = {"model": "acme/judge", "messages": messages, "stream": number == 2}
                if (reply := client.post("/v1/chat/completions", json=body)).is_success and number != 2:
                    messages.append({"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]})
        daemon.stop()
    keep(study, market, **{"bundle-without-answers": {"withhold": ["answers"]}})


def crash(market):
    market.faults = lambda question: Fault.STALL if question.number > 3 else None
    study = Study(".", market, id="crash", items=9, concurrency=2, **CLEAR)
    with study.spawn("run", study.path) as process:
        market.wait_for(5)
        process.kill()
    keep(study, market)


def reconciled(market):
    market.faults = on_calls({2: Fault.BILLED_504, 3: Fault.MISSING_CHARGE, 4: Fault.MISSING_USAGE})
    study = Study(".", market, id="reconciled", items=5, **CLEAR)
    study.run()
    rows = (f"{charge.request_id},{cost}" for charge, cost in zip(market.charges, ("0.00", PRICE, PRICE), strict=False))
    Path("bill.csv").write_text("\n".join(["request_id,cost", *rows]))  # the first cost is rounded to cents
    dispatcher.reconcile(study.id, "bill.csv", ledger=study.ledger)
    study.cli("resolve", study.id, 4, "--cost", PRICE, "--reason", "The only row in that minute.")
    keep(study, market)


def stated_cost(market):
    """Kind `openai` at an address whose replies state a `usage.cost` far above the seat's price."""
    cheap = seat(price={"input": "0.002", "output": "0.012"})
    study = Study(".", market, id="stated-cost", items=4, seats={"P1": cheap}, **CLEAR)
    study.edit(providers={"market": {"kind": "openai"}}).run()
    keep(study, market)


def withheld(market):
    text = "Passage number {} tells how the harbour master counted every boat that came in before the storm."
    study = Study(
        ".",
        market,
        id="withheld",
        items=[{"id": f"i{n}", "text": text.format(n)} for n in range(4)],
        instruments={"quality": {"prompt": "Explain: {{ text }}", "pattern": r"Score: (\d)"}},
        **CLEAR,
    )
    study.run()
    study.cli("close", study.id)
    keep(study, market, **{f"bundle-without-{role}": {"withhold": [role]} for role in ("answers", "materials")})


if __name__ == "__main__":
    os.environ["MARKET_KEY"] = KEY
    studies = (
        failed_gate,
        loosened_gate,
        choice,
        annotation,
        imported,
        gateway,
        crash,
        reconciled,
        stated_cost,
        withheld,
    )
    for conduct in studies:
        with TemporaryDirectory() as scratch, flat(PRICE, judge) as market:
            os.chdir(scratch)
            conduct(market)
