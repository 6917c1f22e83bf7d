"""Input past a limit of docs/limits.md is refused, and input just under it is read, in bounded memory and time."""

import json
import os
import re
import resource
import shutil
import sqlite3
import struct
import subprocess
import sys
import zipfile
from contextlib import closing
from functools import reduce

import pytest

from earmark import analysis
from earmark.analysis.bundle.container import MAX_COMPRESSION, MAX_FILES, MAX_UNPACKED_BYTES
from earmark.analysis.bundle.files import MAX_LINE_BYTES
from earmark.ledger.design.forms import MAX_PATTERN_CHARACTERS
from earmark.ledger.design.item_tables import MAX_ID_LENGTH
from earmark.ledger.design.load import MAX_KEY_PARTS, MAX_TEXT_BYTES
from earmark.ledger.design.template_limits import MAX_PROMPT_CHARACTERS
from earmark.ledger.errors import BrokenLog, Refused
from earmark.ledger.tables import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING
from tests.support import EARMARK, ROOT, Study

MEMORY_BYTES = 2 * 2**30

# One child plans every design, since starting Python costs more than most cases do.
PLAN_EACH = """
import json, sys
from earmark import dispatcher
from earmark.ledger.design import template_limits
from earmark.ledger.errors import Refused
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


TRUE = {"sql": "SELECT 1", "equals": 1}


def nested_rule(depth):
    return {"predictions": {"p": reduce(lambda claim, _: {"not": claim}, range(depth - 1), TRUE)}}


def chained_rules(depth):
    return {"predictions": {"p0": TRUE} | {f"p{n}": {"rule": f"p{n - 1}"} for n in range(1, depth)}}


def chained_figures(depth):
    return {"figures": {"f0": {}} | {f"f{n}": {"of": f"f{n - 1}"} for n in range(1, depth)}}


def result(rows, key="''"):
    numbers = "WITH RECURSIVE n(x) AS (SELECT 0 UNION ALL SELECT x + 1 FROM n WHERE x < 399)"
    query = f"{numbers} SELECT {key} AS key, 1 FROM n a, n b LIMIT {rows}"
    return {"figures": {"f": {"statistic": "sql", "by": ["key"], "query": query}}}


def text_of(length):
    return f"'{'x' * 2000}' || '{'x' * (length - 2000)}'"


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
    "most rows from SQL": (result(100_000), PLANNED),
    "more rows from SQL": (result(100_001), "100,000 rows"),
    "largest result of SQL": (result(6200, text_of(4000)), PLANNED),
    "larger result of SQL": (result(6300, text_of(4000)), "25 MB"),
    "larger result in bytes alone": (result(6300, repr("\u00e9" * 2000)), "25 MB"),
    "longest value in SQL": (result(1, text_of(4096)), PLANNED),
    "longer value in SQL": (result(1, text_of(4097)), "too big"),
    "deepest rule": (nested_rule(12), PLANNED),
    "deeper rule": (nested_rule(13), "nested 12 deep"),
    "widest rule": ({"predictions": {"p": {"all": [TRUE] * 99}}}, PLANNED),
    "wider rule": ({"predictions": {"p": {"all": [TRUE] * 100}}}, "100 claims"),
    "longest chain of rules": (chained_rules(12), PLANNED),
    "longer chain of rules": (chained_rules(13), "more than 12 levels"),
    "longest chain of figures": (chained_figures(12), PLANNED),
    "longer chain of figures": (chained_figures(13), "more than 12 levels"),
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


def claiming(path, size, stored):
    """An archive of `stored` bytes and a little more, whose directory says that it unpacks to `size`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("events.jsonl", "x")
        archive.writestr("padding", bytes(stored), zipfile.ZIP_STORED)
        archive.getinfo("events.jsonl").file_size = size - stored
    return path


def test_an_archive_is_unpacked_up_to_each_limit_of_size(tmp_path):
    path = tmp_path / "bundle.zip"
    by_ratio = MAX_COMPRESSION * claiming(path, 10**8, 10**6).stat().st_size
    for limit, stored in ((64 * 10**6, 0), (by_ratio, 10**6), (MAX_UNPACKED_BYTES, 41 * 10**6)):
        with pytest.raises(BrokenLog, match=r"bundle\.json is missing"):
            analysis.verify(claiming(path, limit, stored))
        with pytest.raises(Refused, match=f"{limit + 1:,} bytes, past the limit of {limit:,}"):
            analysis.verify(claiming(path, limit + 1, stored))
    path.unlink()


def test_an_archive_that_lists_millions_of_files_is_refused_unread(tmp_path):
    size = 3 * 10**9
    with (tmp_path / "bundle.zip").open("wb") as sparse:
        sparse.seek(size)
        sparse.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, size, 0, 0))  # it is all directory
    assert "limit of 10,000 files" in refusal("verify", tmp_path / "bundle.zip")


@pytest.mark.parametrize("name", ["events.jsonl", "contents/answers.jsonl"])
def test_a_line_of_a_bundle_is_read_up_to_its_limit(tmp_path, name):
    bundle = shutil.copytree(ROOT / "tests/golden/bundle", tmp_path / "bundle")
    (bundle / name).write_bytes(b"")
    os.truncate(bundle / name, MAX_LINE_BYTES - 1)
    with pytest.raises(BrokenLog, match=name):
        analysis.verify(bundle)
    os.truncate(bundle / name, 2 * MEMORY_BYTES)
    assert f"a line of {name} passes the limit of 128,000,000" in refusal("verify", bundle)


def test_a_table_far_larger_than_its_log_gives_is_not_parsed(tmp_path):
    bundle = shutil.copytree(ROOT / "tests/golden/bundle", tmp_path / "bundle")
    os.truncate(bundle / "scores.csv", 10**7 + 1)
    with pytest.raises(BrokenLog, match=r"scores\.csv has 10,000,001 bytes"):
        analysis.verify(bundle)


def test_a_stored_text_that_claims_to_expand_without_end_is_a_broken_log(tmp_path):
    ledger = shutil.copy(ROOT / "tests/golden/ledger.sqlite", tmp_path)
    frame = b"\x28\xb5\x2f\xfd\xc0\x58" + (2**40).to_bytes(8, "little") + b"\x02\x00\x10\x00" * 100_000
    with closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER packs_no_update")
        connection.execute("UPDATE packs SET data = ?", (frame,))
        (name,) = connection.execute("SELECT max(experiment) FROM events").fetchone()
    done = capped(EARMARK, "audit", name, "--ledger", ledger)
    assert done.returncode == 1 and "missing or altered" in done.stdout + done.stderr
