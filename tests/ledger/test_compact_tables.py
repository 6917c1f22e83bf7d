"""The compact tables behave as the dicts that they stand in for."""

from random import Random

import pytest
from msgspec import Struct

from earmark.ledger.rules import numbering, packed
from earmark.ledger.rules.numbering import ByName, Numbering
from earmark.ledger.rules.packed import Packed
from earmark.ledger.rules.spool import Spool

TEXTS = ("", "a", "line\nbreak", "\r", "\0", "\u2028", "\U0001f600", "[1]" * 500)


class Record(Struct, array_like=True):
    text: str
    amount: int


@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_packed_records_read_back_as_they_were_last_stored(seed, spooled, monkeypatch):
    chance = Random(seed)
    monkeypatch.setattr(packed, "LOOSE_RECORDS", chance.choice([1, 7, 100]))
    monkeypatch.setattr(packed, "RECORDS_PER_PAGE", chance.choice([1, 2, 32]))
    monkeypatch.setattr(packed, "SPOOL_BYTES_IN_MEMORY", 500)
    table, plain = Packed(Record, spooled=spooled), {}
    for step in range(1500):
        number = chance.randrange(400)
        if chance.random() < 0.5:
            table[number] = plain[number] = Record(chance.choice(TEXTS), chance.getrandbits(100) - 2**99)
        assert table.get(number) == plain.get(number)
        if chance.random() < 0.02:
            assert list(zip(table, table.records(), strict=True)) == sorted(plain.items())
            assert len(table) == len(plain)
        if step == 1000:
            table.clear()
            plain.clear()
    assert table.get(-1) is table.get(10**30) is None


def test_records_can_be_stored_while_they_are_read_in_order(monkeypatch):
    monkeypatch.setattr(packed, "LOOSE_RECORDS", 5)
    table = Packed(Record)
    for number in range(100):
        table[number] = Record("before", number)
    for record in table.records():
        table[record.amount] = Record(record.text + " and after", record.amount)
    assert list(table.records()) == [Record("before and after", number) for number in range(100)]


def test_filling_from_another_table_replaces_nothing():
    own, other = Packed(Record), Packed(Record)
    own[1], other[1], other[2] = Record("own", 1), Record("other", 1), Record("other", 2)
    own.fill_from(other)
    assert dict(own) == {1: Record("own", 1), 2: Record("other", 2)}


@pytest.mark.parametrize("seed", range(10))
def test_a_name_keeps_its_number_and_no_other_has_it(seed, monkeypatch):
    chance = Random(seed)
    monkeypatch.setattr(numbering, "RECENT_NAMES", chance.choice([1, 50]))
    names, plain = Numbering(), {}
    for _ in range(4000):
        name = "".join(chance.choices("ab/\0\u00e9\ud800", k=chance.randrange(6)))
        assert names.number(name) == plain.get(name, 0)
        if chance.random() < 0.5:
            assert names.add(name) == plain.setdefault(name, len(plain) + 1)
    assert [names.name(number) for number in range(1, len(names) + 1)] == list(plain)
    assert list(map(names.number, plain)) == list(plain.values())


def test_only_names_that_point_to_a_record_are_listed():
    names = Numbering()
    by_name = ByName(names, {7: "seven", 8: "eight"})
    by_name.point(names.add("first"), 7)
    for number in range(100):
        names.add(f"idle {number}")
    by_name.point(names.add("last"), 7)
    by_name.point(names.number("first"), 8)
    assert dict(by_name) == {"first": "eight", "last": "seven"} and len(by_name) == 2
    assert not any(name in by_name or by_name.find(name) for name in ("idle 3", "never added"))


def test_a_spool_gives_back_each_value_between_writes():
    chance, kept, plain = Random(1), Spool(20_000), {}
    for _ in range(3000):
        number = chance.randrange(-5, 500)
        if number >= 0 and chance.random() < 0.6:
            kept[number] = plain[number] = chance.randbytes(chance.choice([0, 3, 9000]))
        else:
            assert kept.get(number) == plain.get(number)
