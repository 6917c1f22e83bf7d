"""One pass through the commands, Python calls and HTTP routes, at one size."""

import csv
import shutil
from pathlib import Path

from benchmarks.authority import timestamp_authority
from benchmarks.designs import write_design
from benchmarks.harness import daemon, passages, varied_marketplace
from benchmarks.size_routes import WHY, time_routes
from benchmarks.timings import ONE, Timings
from earmark.ledger import Log
from earmark.ledger.format.events import Failed, Reserved, Responded

ITEM_BYTES = 4000


def time_everything(folder: Path, cells: int) -> Timings:
    times, seats = Timings(folder), 3 if cells % 3 == 0 else 5
    texts = passages(cells // (2 * seats), ITEM_BYTES)

    def design(url: str, name: str, **changes: object) -> Path:
        settings = {"seats": seats, "passes": 2, "study": "analysed", "max_tokens": 32} | changes
        return write_design(folder, url, settings.pop("texts", texts), name=name, **settings)

    with varied_marketplace() as market:
        times.command("run, in batches", design(market.url, "other", batch=True))
        writing = design(market.url, "writing", study="writing", texts=texts[: max(2, len(texts) // 5)])
        times.command("run, writers with a tenth of the cells", writing)
        times.command("run, a pilot of 5 items", design(market.url, "piloted"), "--pilot", 5)
        times.command("run, stopping early", design(market.url, "stopping", study="stopping"))
        # Rehearsals are slow to time, so one has every cell and the other has the long items.
        times.command("run --simulate, 100-byte items", design(market.url, "short", texts=passages(len(texts), 100)))
        design(market.url, "tenth", texts=texts[: max(2, len(texts) // 10)])
        times.python("rehearse", "'tenth.toml'", beside="rehearse, a tenth of the cells")
        for name in ("by-python", "by-http"):
            design(market.url, name)
        design(market.url, "gateway", gateway=True, texts=[])
    # Four calls fail: one for each way to retry, and one for a run that has nothing else left.
    with varied_marketplace(fail_every=cells // 4) as market:
        bench = design(market.url, "bench")
        times.command("plan", bench)
        times.command("freeze", bench)
        times.command("run", bench, exit_codes=(3,))
        failed = _read_the_log(times)
        times.command("retry", "bench", "--cell", failed[0], exit_codes=(3,))
        times.python("retry", f"'bench', cells=({failed[1]!r},)")
        with daemon(times.ledger) as served:
            times.route(served, f"{ONE}/retry", {"cells": [failed[2]]})
            served.request("/api/experiments/bench/follow", {"seconds": 60})
            times.route(served, f"{ONE}/interrupt", {})
            times.route(served, f"{ONE}/resolve, a dry run", {"all_held": True, "cost": "0", "dry_run": True} | WHY)
        times.untimed("retry", "bench", "--no-run")
        times.command("run, nearly finished", "bench")
    for part in (_reading, _python, _deciding, _publishing):
        part(times)
    with varied_marketplace() as market, timestamp_authority(folder) as authority:
        times.command("freeze --timestamp, already frozen", authority.url, folder / "by-python.toml")
        design(market.url, "criticised", study="criticised")
        time_routes(times, market, authority.url)
    times.command("retract", "bench", "--reason=timing")
    times.command("close", "bench")
    return times


def _read_the_log(times: Timings) -> list[str]:
    """Gives the failed cells, and writes a bill whose every row moves money, since its cost is not the ledger's."""
    cells, failed = {}, []
    with Log(times.ledger) as log, (times.folder / "bill.csv").open("w") as bill:
        bill.write("request_id,cost\n")
        for entry in log.entries("bench"):
            match entry.event:
                case Reserved() as event:
                    cells[event.attempt] = event.cell
                case Responded() as event:
                    bill.write(f"{event.request_id},0.000141\n")
                case Failed() as event:
                    failed.append(event.attempt)
    return [cells[attempt] for attempt in failed]


def _reading(times: Timings) -> None:
    folder = times.folder
    times.command("sheet", "bench", "--out", folder / "sheet.csv")
    if (folder / "sheet.csv").exists():
        with (folder / "sheet.csv").open(newline="", encoding="utf-8-sig") as sheet:
            codes = [row["row"] for row in csv.DictReader(sheet)]
        (folder / "filled.csv").write_text("row,score\n" + "".join(f"{c},{2 + n % 5}\n" for n, c in enumerate(codes)))
    times.command("import, a filled sheet", "bench", folder / "filled.csv", "--source=simulated", "--set=judge=first")
    for name in ("status", "log", "audit", "scores"):
        times.command(name, "bench")
    times.command("texts, a tenth of the cells", "writing")
    times.command("report", "bench", "--out", folder / "report")
    times.command("collect, no batch open", "other")
    times.command("budget")
    times.command("budget set", "paper", 40)
    times.command("demo", ledger="demo.sqlite")
    times.command("init", folder / "starter")
    times.command("schema")
    times.command("backup", folder / "backup.sqlite")
    (folder / "backup.sqlite").unlink(missing_ok=True)
    items = range(len((folder / "bench.jsonl").read_text().splitlines()))
    lines = (f"{item},j{judge},{2 + item % 5 + item * judge % 3 - 1}\n" for item in items for judge in range(10))
    (folder / "ratings.csv").write_text("item,judge,score\n" + "".join(lines))
    times.command("agreement, 10 judges an item", folder / "ratings.csv")


def _python(times: Timings) -> None:
    for name in ("status", "audit", "scores", "analyse", "sheet"):
        times.python(name)
    times.python("figure", "'bench', 'means'")
    times.python("report", "'bench', 'report-by-python'")
    times.python("texts", "'writing'", beside="texts, a tenth of the cells")
    times.python("diff", "'bench', 'other'", beside="diff, two experiments")
    filled = "'bench', 'filled.csv', source='simulated', judge='second'"
    times.python("import_ratings", filled, beside="import, a filled sheet")
    times.python("to_dollars", "141_000")
    times.python("read_design", "'by-python.toml'")
    times.python("plan", "'by-python.toml'")
    times.python("freeze", "'by-python.toml'")
    _edit(times.folder / "by-python.toml", "concurrency = 64", "concurrency = 32")
    times.python("amend", "'by-python.toml', reason='timing'", beside="amend, no prompt or parser")
    times.python("run", beside="run, finished")
    times.python("collect", "'other'", beside="collect, no batch open")
    times.python("perform", "earmark.commands.Pause('by-python')", beside="pause")
    times.python("reconcile, a dry run", "'bench', 'bill.csv', dry_run=True")
    times.python("open_gateway", "'gateway.toml'", beside="gateway")


def _edit(design: Path, before: str, after: str) -> None:
    design.write_text(design.read_text().replace(before, after))


def _deciding(times: Timings) -> None:
    design = times.folder / "bench.toml"
    times.command("resolve", "bench", "--all-held", "--cost=0.0001", "--reason=timing")
    times.command("reconcile", "bench", times.folder / "bill.csv")
    _edit(design, "concurrency = 64", "concurrency = 32")
    times.command("amend, no prompt or parser", design, "--reason=timing")
    _edit(design, "style = [1, 7]", "style = [0, 7]")
    times.command("amend, a scale", design, "--reason=timing")
    times.command("pause", "bench")
    times.command("resume", "bench")
    times.command("gateway", times.folder / "gateway.toml")


def _publishing(times: Timings) -> None:
    bundle = times.folder / "bundle"
    times.command("report, after amendments", "bench", "--out", times.folder / "report")
    times.command("export", "bench", "--out", bundle)
    times.command("verify", bundle)
    times.command("diff, two experiments", "bench", "other")
    times.command("diff, against a bundle", "bench", bundle)
    times.python("export", "'bench', 'bundle-by-python'")
    times.python("verify", "'bundle-by-python'")
    shutil.rmtree(times.folder / "bundle-by-python", ignore_errors=True)
