import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from earmark.ledger.errors import Refused
from earmark.ledger.tables import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_NESTING, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="bill.csv", required=("id",), wanted=("unit_cost",)):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, required, wanted)

    return read


@pytest.fixture
def column(read):
    def column(cells, separator=","):
        return read(f"id{separator}x\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells)))

    return column


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,unit_cost\na,"1\n2"\nb,3'),
        ("a.CSV", '\ufeffid,unit_cost\r\na,"1\r\n2"\r\nb,3\r\n'),
        ("a.csv", 'id,unit_cost\ra,"1\r2"\rb,3\r'),
        ("a.csv", ' ID ;Unit Cost;;\na;"1\n2";;\n;;;\n\nb;3\n'),
        ("a.tsv", 'id\tUNIT-COST\na\t"1\n2"\nb\t3\n'),
        ("a.txt", 'id|unitCost\na|"1\n2"\nb|3\n'),
        ("a.csv", 'sep=;\nid;unit_cost\na;"1\n2"\nb;3\n'),
        ("a.csv", '"June, by id\nExported,today\n\nid,unit_cost\na,"1\n2"\nb,3\n'),
        ("a.csv", 'id, unit_cost\na, "1\n2"\nb, 3\n'),
        ("a.csv", ',id,unit_cost\n0,a,"1\n2"\n,id,unit_cost\n1,b,3\n'),
        ("a.jsonl", '\ufeff{"ID": "a", "unit cost": "1\\n2"}\r\n\r\n{"unit_cost": "3", "id": "b"}'),
        ("a.json", '[\n {"id": "a", "unit_cost": "1\\n2"},\n {"id": "b", "unit_cost": "3"}\n]\n'),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name, content):
    table = read(content, name)
    assert table.columns == ("id", "unit_cost")
    assert [row.values for row in table.rows] == [{"id": "a", "unit_cost": "1\n2"}, {"id": "b", "unit_cost": "3"}]


def test_a_row_is_placed_on_the_line_where_it_starts(read):
    table = read('Title\n\nid,text\na,"1\n2"\n\nb,3\n')
    assert [table.place(row) for row in table.rows] == ["bill.csv, line 4", "bill.csv, line 7"]
    assert [row.line for row in read('[\n{"id":\n1},\n\n{"id": 2}]', "a.json").rows] == [2, 5]


def test_the_earliest_spelling_present_takes_the_key_and_other_columns_keep_theirs(read):
    table = read("Id,Generation ID,Other Thing\n1,2,3\n", required=[("request_id", "generation_id", "id")])
    assert table.rows[0].values == {"Id": "1", "request_id": "2", "Other Thing": "3"}


def test_columns_asked_for_in_two_cases_stay_apart(read):
    assert read("id,a,A\n1,2,3\n", wanted=["A", "a"]).rows[0].values == {"id": "1", "a": "2", "A": "3"}


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(' ,;|\t"\n\r\x0c\u2028é😀{\\a'), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_cell_text_is_never_altered(read, texts, separator):
    rows = [{"id": str(n), "text": text} for n, text in enumerate(texts)]
    written = io.StringIO()
    writer = csv.DictWriter(written, ["id", "text"], delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    assert [row.values for row in read(written.getvalue()).rows] == rows
    assert [row.values for row in read("\n".join(map(json.dumps, rows)), "a.jsonl").rows] == rows


def test_json_fractions_are_exact(read):
    table = read('{"id": 1, "x": 0.1}\n{"id": 2}\n{"id": 3, "x": "2.5"}\n{"id": 4, "x": 7}', "a.ndjson")
    assert table.rows[0].values["x"] == Decimal("0.1")
    assert table.decimals("x") == [Decimal("0.1"), None, Decimal("2.5"), 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,a\n2,é\n".encode("cp1252"), "a.csv, line 3: not UTF-8"),
        ("a.csv", "id,text\n".encode("utf-16"), "line 1: not UTF-8"),
        ("a.csv", "id,text\n1,a,b\n", "line 2: 3 cells"),
        ("a.csv", "id,text,\n1,a,b\n", "line 2: 3 cells"),
        ("a.csv", "id,text\n1,a\n2\n", "line 3: 1 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("a.csv", "id,text,ID\n", "line 1: the columns 'id', 'ID' have the same name"),
        ("a.csv", "id,x,x\n", "line 1: the columns 'x', 'x'"),
        ("a.csv", "Title\nkey;text\n1;a\n", "line 2: no column 'id'. The row has 'key', 'text'"),
        ("a.csv", "key,lang\n1,en\n2,id\n3,fr\n", "line 1: no column 'id'.* if the header is line 3"),
        ("a.csv", "Title;\n\nkey;lang\n2;ID\n3;fr\n", "line 3: no column 'id'"),
        ("a.csv", "lang\nen\nid\nfr\n", "line 1: no column 'id'"),
        pytest.param("a.csv", f"id,{'x' * 100_000}\n1,a\n", "limit of 100,000 characters", id="long header"),
        pytest.param("a.csv", "title\n" * 100 + "id,x\n", "within the first 100 lines", id="late header"),
        ("a.csv", "\n\n", "no header row"),
        ("a.docx", "", "Save it as"),
        ("a.jsonl", '{"id": 1}\n{"id": 1, "id": 2}', "line 2: the key 'id' appears twice"),
        ("a.jsonl", '{"id": 1}\n{"key": 2}', "line 2: no key 'id'"),
        ("a.jsonl", '{"id": 1}\n{"id": 2\n{"id": 3}', "line 2: not valid JSON"),
        ("a.jsonl", '{"id": NaN}', "line 1: NaN"),
        ("a.jsonl", '{"id": 1}\n{"id": ["\\ud83d"]}', "line 2: .* lone surrogate"),
        ("a.jsonl", '{"id": 1e99999999999999999999}', "too large"),
        ("a.json", '[{"id": 1},\n2]', "line 2: expected an object"),
        ("a.json", '[{"id": 1}', "not valid JSON"),
        ("a.json", '[{"id": 1}]\n[{"id": 2}]', "after the end of the list at line 2"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(read, name, content, message):
    with pytest.raises(Refused, match=message):
        read(content, name)


def test_input_past_a_limit_is_refused(read, tmp_path, monkeypatch):
    long = "x" * (MAX_CELL_CHARACTERS + 1)
    deep = ['{"id": ' + "[" * depth + "]" * depth + "}" for depth in (MAX_NESTING, 100_000)]
    for name, content in [("a.csv", f"id\n{long}"), *(("a.jsonl", row) for row in [f'{{"id": "{long}"}}', *deep])]:
        with pytest.raises(Refused, match="limit"):
            read(content, name)
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(Refused, match="limit"):
        read_table(tmp_path / "huge.csv", ["id"])
    monkeypatch.setattr("earmark.ledger.tables.delimited.MAX_ROWS", 2)
    with pytest.raises(Refused, match="line 4: more than the limit"):
        read("id\n1\n2\n3\n")


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1.234", " ", "7"], ["1.234", None, "7"]),
        (";", ["1,234", "7"], ["1.234", "7"]),
        (";", ["0.5", "1.234"], ["0.5", "1.234"]),
        (",", ["0,002", "1,234"], ["0.002", "1.234"]),
        (";", ["1.234,5", "2.000"], ["1234.5", "2000"]),
        (",", ["$1,234.50", "-$ 2", "($3.10)", ".5", "4 USD"], ["1234.5", "-2", "-3.1", "0.5", "4"]),
        (";", ["1,5E-05", "1\u00a0234,5 $", "\u22122"], ["0.000015", "1234.5", "-2"]),
        ("\t", ["1.234e-3"], ["0.001234"]),
    ],
)
def test_numbers_are_read_by_the_decimal_mark_of_their_column(column, separator, cells, expected):
    assert column(cells, separator).decimals("x") == [value and Decimal(value) for value in expected]


@pytest.mark.parametrize(
    ("separator", "cells", "cause"),
    [
        (",", ["7", "1,234"], "ambiguous"),
        (";", ["7", "1.234"], "ambiguous"),
        ("\t", ["7", "1.234"], "ambiguous"),
        (";", ["1,234", "1.234"], "ambiguous"),
        (";", ["0,5", "1.234"], "ambiguous"),
        (";", ["0,5", "0.5"], "conflicts with '0,5'"),
        *((",", ["7", cell], "not a number") for cell in ["NaN", "1 2", "1_0", "5%", "$", "1e999", "1.2.3", "--1"]),
    ],
)
def test_a_doubtful_number_is_refused_by_its_row(column, separator, cells, cause):
    with pytest.raises(Refused, match=f"bill.csv, line 3: x .*{cause}"):
        column(cells, separator).decimals("x")


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-06-13T14:05:00Z",
        "2026-06-13 14:05:00.000",
        "2026-06-13T16:05+02:00",
        "2026-06-13 14:05:00 UTC",
        "2026/6/13 14:05",
        "2026-06-13 16:05 UTC+02:00",
        "13-Jun-26 14:05",
        "Saturday, June 13, 2026 at 2:05 PM",
        "13.06.2026 14:05",
        "13/06/26 14:05",
        "6/13/2026 2:05 PM",
        "Jun 13, 2026, 2:05:00 pm",
        "Sat, 13 Jun 2026 14:05:00 GMT",
        "1781359500",
        "1781359500000",
    ],
)
def test_usual_spellings_of_a_time_give_the_same_utc_time(column, spelling):
    assert column([spelling]).times("x") == [datetime(2026, 6, 13, 14, 5, tzinfo=UTC)]


def test_day_and_month_are_told_apart_only_on_evidence(column):
    assert column(["01/02/2026", "Sun 01/02/2026", "soon"]).times("x") == [None, None, None]
    assert column(["01/02/2026", "13/02/2026"]).times("x")[0] == datetime(2026, 2, 1, tzinfo=UTC)
    assert column(["01/02/2026", "02/13/2026"]).times("x")[0] == datetime(2026, 1, 2, tzinfo=UTC)
    assert column(["01/02/2026", "02/13/2026", "13/02/2026"]).times("x")[0] is None


@pytest.mark.parametrize("cell", ["14:05", "June 2026", "13 June 14:05", "Sat 13 Jun", "13/06/2026 14:05 CST", "7"])
def test_a_time_without_its_whole_date_or_a_known_zone_is_not_guessed(column, cell):
    assert column([cell]).times("x") == [None]


def test_a_spelling_that_shows_its_order_keeps_it_in_any_column(column):
    for other in ("13/02/2026", "02/13/2026"):
        times = column(["2026/2/1", "01.02.2026", "1 Feb 26", "Feb 1 26", other]).times("x")
        assert set(times[:4]) == {datetime(2026, 2, 1, tzinfo=UTC)}
