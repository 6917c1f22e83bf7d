"""Input past a limit of docs/limits.md is refused, and input just under it is read, in bounded memory and time."""

import json
import os
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from analysis.bundle.container import MAX_FILES
from ledger.design.patterns import MAX_PATTERN_CHARACTERS
from ledger.submission import MAX_ID_LENGTH, MAX_KEY_PARTS, MAX_TEXT_BYTES
from ledger.tables import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING
from ledger.template_limits import MAX_PROMPT_CHARACTERS
from tests.support import EARMARK, ROOT, Study

MEMORY_BYTES = 2 * 2**30

# One child plans every design, since starting Python costs more than most cases do.
PLAN_EACH = """
import json, sys
import dispatcher
from ledger import template_limits
from ledger.errors import Refused
for path, seconds in json.load(sys.stdin):
    template_limits.MAX_SECONDS = seconds
    try:
        print(json.dumps(f"planned {dispatcher.plan(path).cells}"), flush=True)
    except Refused as refusal:
        print(json.dumps(str(refusal)), flush=True)
"""


def capped(*arguments, **options):
    return subprocess.run(
        list(map(str, arguments)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
        capture_output=True,
        text=True,
        timeout=100,
        **options,
    )


def prompt(source):
    return {"instruments": {"quality": {"prompt": "{{ text }}" + source}}}


def pattern(source):
    return {"instruments": {"quality": {"pattern": source}}}


def item(**fields):
    return {"items": [{"id": "a", "text": "x"} | fields]}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def doubling(step):
    return prompt("{% set a = text %}" + f"{{% set a = {step} %}}" * 60 + "{{ a }}")


def doubling_query(depth):
    steps = ", ".join(f"t{n + 1} AS (SELECT a.x + b.x AS x FROM t{n} a, t{n} b)" for n in range(depth))
    return {
        "figures": {"f": {"statistic": "sql", "query": f"WITH t0 AS (SELECT 1 AS x), {steps} SELECT x FROM t{depth}"}}
    }


PLANNED, BUILDS, SLOW, REPEATS = "planned", "builds more than the limit", "takes more than", "required repeats"
CASES = {
    "longest id": (item(id="x" * MAX_ID_LENGTH), PLANNED),
    "longer id": (item(id="x" * (MAX_ID_LENGTH + 1)), "at most 200"),
    "deepest item": (item(more=nested(MAX_NESTING - 1)), PLANNED),
    "deeper item": (item(more=nested(MAX_NESTING)), "limit of 64 levels"),
    "longest field": (item(more="x" * MAX_CELL_CHARACTERS), PLANNED),
    "longer field": (item(more="x" * (MAX_CELL_CHARACTERS + 1)), "limit of 16,000,000"),
    "longest prompt": (item(text="x" * MAX_PROMPT_CHARACTERS) | prompt(""), PLANNED),
    "longer prompt": (item(text="x" * MAX_PROMPT_CHARACTERS) | prompt("."), "limit of 8,000,000"),
    "long text through filters": (item(text="ab\n" * 10**6) | prompt("{{ text | trim | replace('b', '') }}"), PLANNED),
    "longest design": ({"protocol": "x" * (MAX_TEXT_BYTES - 1000)}, PLANNED),
    "longer design": ({"protocol": "x" * MAX_TEXT_BYTES}, "limit of 4,000,000"),
    "endless protocol": ({"protocol_file": "/dev/zero"}, "not a plain file"),
    "most passes": ({"stages": [{"name": "s", "instrument": "quality", "passes": 1000}]}, "planned 6000"),
    "more passes": ({"stages": [{"name": "s", "instrument": "quality", "passes": 1001}]}, "<= 1000"),
    "more cells": ({"items": 2001, "stages": [{"name": "s", "instrument": "quality", "passes": 1000}]}, "2,000,000"),
    "most concurrency": ({"concurrency": 1024}, PLANNED),
    "more concurrency": ({"concurrency": 1025}, "<= 1024"),
    "huge cap": ({"budget": {"cap": "1e999999999"}}, "`cap` must be"),
    "tiny price": ({"seats": {"P1": {"price": {"input": "1e-999999999"}}}}, "`input` must be"),
    "tiny bar": ({"predictions": {"p": {"figure": "f", "above": "1e-999999999"}}}, "ordinary number"),
    "longest pattern": (pattern("x" * MAX_PATTERN_CHARACTERS), PLANNED),
    "longer pattern": (pattern("x" * (MAX_PATTERN_CHARACTERS + 1)), "limit of 10,000"),
    "usual repeats": (pattern(r"\s+\w+ +\d{4}-\d{2}" * 20 + r"(?:\w+,)+(\d{1,2})"), PLANNED),
    "nested repeats": (pattern("((a{1000}){1000}){1000}"), REPEATS),
    "nested pluses": (pattern("(" * 30 + "a" + ")+" * 30), REPEATS),
    "spaced repeats": (pattern("(?x)((a{99}) {9 9}) #\n{9#\n9}"), REPEATS),
    "few doublings in SQL": (doubling_query(3), PLANNED),
    "many tags": (prompt("{{ text }}" * 10_000), "20,000 words and signs"),
    "nested blocks": (prompt("{% for a in text %}" * 30 + "{% endfor %}" * 30), "cannot be compiled"),
    "nested brackets": (prompt("{{ " + "(" * 3000 + "1" + ")" * 3000 + " }}"), "nested too deeply"),
    "silent loops": (prompt("{% for a in text %}" * 15 + "{% endfor %}" * 15), SLOW),
    "forking macro": (prompt("{% macro f(n) %}{{ f(n-1) ~ f(n-1) if n }}{% endmacro %}{{ f(99) }}"), SLOW),
    "kept block": (prompt("{% set a %}{% for b in 'x' * 9999 %}" + "x" * 10**6 + "{% endfor %}{% endset %}"), BUILDS),
    "doubled by ~": (doubling("a ~ a"), BUILDS),
    "doubled by +": (doubling("a + a"), BUILDS),
    "doubled by replace": (doubling("a | replace('', a)"), BUILDS),
    "doubled by join": (doubling("a.join(a)"), BUILDS),
    "doubled list": (doubling("[a, a, text * 9999]"), BUILDS),
    "repeated": (prompt("{{ text * 10**9 }}"), BUILDS),
    "centred": (prompt("{{ 'x' | center(10**10) }}"), BUILDS),
    "padded": (prompt("{{ text.ljust(10**10) }}"), BUILDS),
    "padded in a map": (prompt("{{ text | map('center', 10**10) | list }}"), BUILDS),
    "indented": (prompt("{{ text | indent(10**10) }}"), BUILDS),
    "batched": (prompt("{{ text | batch(10**10, 0) | list }}"), BUILDS),
    "sliced": (prompt("{{ text | slice(10**10) | list }}"), BUILDS),
    "wide %": (prompt("{{ '%9999999999d' % 1 }}"), BUILDS),
    "wide % by argument": (prompt("{{ '%*d' | format(10**10, 1) }}"), BUILDS),
    "wide format": (prompt("{{ '{:>9999999999}'.format(1) }}"), BUILDS),
    "power": (prompt("{{ 9 ** (9 ** 9) }}"), "1,000 digits"),
    "rounded": (prompt("{{ 5 | round(-10**9) }}"), "1,000 digits"),
    "function shown": (prompt("{{ text.upper }}"), "would show a function"),
}
# What a TOML or JSON writer will not write: a file's name, its text, and the message.
WRITTEN = {
    "deepest key": ("design.toml", "a." * (MAX_KEY_PARTS - 1) + "a = 1", "unknown key"),
    "deeper key": ("design.toml", "a." * 1_000_000 + "a = 1", "limit of 64 parts"),
    "deeper inline key": ("design.toml", "x = {" + '"a" . ' * 500_000 + "a = 1}", "limit of 64 parts"),
    "deep list": ("design.toml", "a = " + "[" * 1_000_000, "nested too deeply"),
    "huge exponent": ("design.toml", "a = 1e99999999999999999999", "too large"),
    "long integer": ("design.toml", "a = " + "9" * 1_000_000, "too large"),
    "deep JSON": ("items.jsonl", '{"id": ' + "[" * 1_000_000, "limit of 64 levels"),
    "huge number shown": ("items.jsonl", '{"id": 1, "text": 1e999999999}', "1,000 digits"),
    "huge number as an integer": ("items.jsonl", '{"id": 1, "text": "x", "n": 1e999999999}', "1,000 digits"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder, studies = tmp_path_factory.mktemp("limits"), {}
    for name, (changes, _) in CASES.items():
        studies[name] = Study(folder / str(len(studies)), **changes)
    for name, (file, text, _) in WRITTEN.items():
        studies[name] = Study(folder / str(len(studies)), **prompt("{{ n | default(0) | int }}"))
        (studies[name].folder / file).write_text(text)
    # The two that must run out of time get less of it.
    jobs = [(str(study.path), 0.1 if CASES.get(name, ())[1:] == (SLOW,) else 5) for name, study in studies.items()]
    done = capped("env", f"EARMARK_LEDGER={folder}/ledger", sys.executable, "-c", PLAN_EACH, input=json.dumps(jobs))
    shutil.rmtree(folder)
    told = dict(zip(studies, map(json.loads, done.stdout.splitlines()), strict=False))
    return {name: told.get(name, f"never reached: {done.stderr[-1000:]}") for name in studies}


@pytest.mark.parametrize("case", CASES | WRITTEN)
def test_a_design_is_planned_within_a_limit_and_refused_past_it(outcomes, case):
    assert (CASES | WRITTEN)[case][-1] in outcomes[case]


def refusal(*arguments):
    done = capped(EARMARK, *arguments)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_query_that_doubles_as_it_is_compiled_is_refused(tmp_path):
    assert re.search("SELECTs|256 MB|too many|too deep", refusal("plan", Study(tmp_path, **doubling_query(60)).path))


def test_a_table_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "ratings.csv").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    assert "larger than the limit" in refusal("agreement", tmp_path / "ratings.csv")


def test_an_archive_that_expands_too_far_or_holds_too_many_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr("events.jsonl", bytes(64_000_001))
    assert "would unpack to 64,000,001 bytes" in refusal("verify", tmp_path / "large.zip")
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(MAX_FILES + 1):
            archive.writestr(str(number), "")
    assert "limit of 10,000 files" in refusal("verify", tmp_path / "many.zip")


def test_a_stored_text_that_claims_to_expand_without_end_is_a_broken_log(tmp_path):
    ledger = shutil.copy(ROOT / "tests/golden/ledger.sqlite", tmp_path)
    frame = b"\x28\xb5\x2f\xfd\xc0\x58" + (2**40).to_bytes(8, "little") + b"\x02\x00\x10\x00" * 100_000
    with closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER packs_no_update")
        connection.execute("UPDATE packs SET data = ?", (frame,))
        (name,) = connection.execute("SELECT max(experiment) FROM events").fetchone()
    done = capped(EARMARK, "audit", name, "--ledger", ledger)
    assert done.returncode == 1 and "missing or altered" in done.stdout + done.stderr
