"""Items, bills and ratings: a file reads back as it was written, and a damaged one is read or refused."""

import csv
import io
import json
from contextlib import suppress
from decimal import Decimal

import pytest

from earmark.analysis.state.replay import Replay
from earmark.dispatcher.engine.decisions.import_table import read_import
from earmark.dispatcher.engine.decisions.imports import ImportValidator
from earmark.dispatcher.providers.bills import read_bill
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import Log
from earmark.ledger.tables import read_table
from earmark.ledger.tables.layout import Layout
from earmark.ledger.tables.ratings import read_ratings
from tests.analysis.imported import Imported
from tests.fuzz.mutation import ODD_TEXTS, damaged_text, rounds

BILL = [
    {"request_id": "r1", "cost": "0.0125", "created_at": "13/01/2027 1:05 pm", "input_tokens": "1,200"},
    {"request_id": "r2", "cost": "$1.50", "created_at": "2027-01-02T03:04:05Z", "input_tokens": "7"},
    {"request_id": "r3", "cost": "2e-5", "created_at": "1798863998", "input_tokens": ""},
]
RATINGS = [
    {"item": f"i{n}", "judge": judge, "pass": "1", "score": str(n + 1)} for n in range(2) for judge in ("Ann", "Bo")
]


def written(rows, suffix, separator=",", quoting=csv.QUOTE_MINIMAL):
    if suffix != "csv":
        return json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows))
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def damaged_file(folder, rows, chance):
    suffix = chance.choice(["csv", "csv", "json", "jsonl"])
    path = folder / f"table.{suffix}"
    path.write_bytes(damaged_text(written(rows, suffix, chance.choice(",;\t")), chance).encode())
    return path


def test_items_read_back_as_written_or_are_refused_without_their_id(tmp_path):
    for chance in rounds(400):
        names = [chance.choice(["id", "id", "key"]), *chance.sample(["text", "lang", "note"], chance.randint(1, 3))]
        chance.shuffle(names)
        rows = [
            {name: chance.choice(["id", "ID", f"x{''.join(chance.choices(ODD_TEXTS[:-2], k=3))}"]) for name in names}
            for _ in range(chance.randint(1, 4))
        ]
        suffix = chance.choice(["csv", "csv", "json", "jsonl"])
        quoting = csv.QUOTE_ALL if "\\r" in json.dumps(rows) else csv.QUOTE_MINIMAL
        path = tmp_path / f"items.{suffix}"
        path.write_bytes(written(rows, suffix, chance.choice(",;\t|"), quoting).encode())
        if "id" in names:
            assert [row.values for row in read_table(path, ["id"], ["text"]).rows] == rows
        else:
            with pytest.raises(Refused):
                read_table(path, ["id"], ["text"])


def test_a_damaged_bill_is_refused_or_gives_amounts_of_money(tmp_path):
    read = 0
    for chance in rounds(800):
        with suppress(Refused):
            rows = read_bill(damaged_file(tmp_path, BILL, chance))
            assert all(row.cost is None or 0 <= row.cost <= 10**18 for row in rows)
            read += 1
    assert read > 100


def test_a_cost_is_read_exactly_or_refused_in_any_locale(tmp_path):
    path, read = tmp_path / "bill.csv", 0
    for chance in rounds(400):
        costs = [Decimal(chance.randrange(10 ** chance.randint(1, 7))).scaleb(-chance.randint(0, 6)) for _ in range(3)]
        separator, marks = chance.choice([(",", ",."), (";", ".,"), (";", " ,"), ("\t", ",."), ("\t", ".,")])
        form = chance.choice(["{:f}", "{:,f}", "${:,f}"])
        texts = [form.format(cost).translate(str.maketrans(",.", marks)) for cost in costs]
        path.write_text(written([{"request_id": n, "cost": text} for n, text in enumerate(texts)], "csv", separator))
        with suppress(Refused):
            assert [row.cost for row in read_bill(path)] == [cost * 10**9 for cost in costs], texts
            read += 1
    assert read > 300


def test_damaged_ratings_are_refused_or_give_one_score_for_each_item_and_judge(tmp_path):
    read = 0
    for chance in rounds(600):
        with suppress(Refused):
            rows, _ = read_ratings(damaged_file(tmp_path, RATINGS, chance), Layout())
            assert len({(item, judge) for item, judge, _ in rows}) == len(rows)
            read += 1
    assert read > 30


def test_a_damaged_import_is_refused_or_fits_the_design(tmp_path):
    study = Imported(tmp_path, {"kind": "rating", "scales": {"clarity": [1, 7]}})
    with Log(study.ledger) as log:
        fitting, read = ImportValidator(Replay.of(log.chain(study.id)), "a test"), 0
        for chance in rounds(500):
            with suppress(Refused):
                rows, _ = read_import(damaged_file(tmp_path, RATINGS, chance), fitting, Layout())
                assert all(row.value in (None, *range(1, 8)) for row in rows)
                read += 1
    assert read > 10
