"""A design's items, from its files or from Python, each with an id of its own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from earmark.ledger.design import Design
from earmark.ledger.design.stored_items import LARGE_FILE_BYTES, Item, StoredItems
from earmark.ledger.design.templates import named_fields
from earmark.ledger.errors import Refused
from earmark.ledger.tables import Table, read_table
from earmark.ledger.tables.columns import ColumnNames, list_names
from earmark.ledger.tables.objects import read_objects

MAX_ID_LENGTH = 200


class ItemIds:
    """Ids are text from here on, so that 7 in JSON and 7 in a CSV are the same item."""

    def __init__(self, field: str = "id") -> None:
        self.all_integers = True
        self._field = field
        self._seen: dict[str, tuple[str, int]] = {}  # where each id was first used

    def claim(self, item: Item, given: object, counted: str, number: int) -> None:
        name = str(given).strip() if type(given) in (str, int) else ""
        if not name or len(name) > MAX_ID_LENGTH or not name.isprintable():
            raise Refused(
                f"{counted} {number}: `{self._field}` must be a whole number or one line of at most {MAX_ID_LENGTH} "
                "characters"
            )
        if first := self._seen.get(name):
            raise Refused(f"{counted} {number}: duplicate item id {name!r}, first used at {first[0]} {first[1]}")
        self.all_integers &= type(given) is int
        item["id"], self._seen[name] = name, (counted, number)


def read_item_tables(design: Design, sources: Mapping[str, object]) -> tuple[dict[str, Sequence[Item]], bool]:
    """Each source is a Path, or the rows themselves. Also says whether every id is a whole number."""
    used, field = _used_fields(design), design.item_id
    wanted = list(dict.fromkeys([field, "id", *sorted(used)]))
    stored = {name: StoredItems((field, "id")) for name, given in sources.items() if _is_large(given)}
    tables = {
        name: read_table(given, (), wanted, shorten=stored[name].add if name in stored else None)
        if isinstance(given, Path)
        else read_objects(Path(name), given, ColumnNames((), wanted))
        for name, given in sources.items()
    }
    ids, is_numbered = ItemIds(field), False
    for name, table in tables.items():
        if not table.rows:
            raise Refused(f"{name}: it holds no items")
        if field != "id":
            _check_id_field(field, table, tables, used)
        column = next((column for column in (field, "id") if column in table.columns), None)
        counted = f"{name}, {table.unit}"
        for number, row in enumerate(table.rows, 1):
            numbered = f"{Path(name).stem}-{number}" if is_numbered else number
            ids.claim(row.values, row.values.get(column) if column else numbered, counted, row.line)
        is_numbered |= column is None
    for name, items in stored.items():
        items.ids = [str(row.values["id"]) for row in tables[name].rows]
    read: dict[str, Sequence[Item]] = {
        name: stored.get(name) or [row.values for row in table.rows] for name, table in tables.items()
    }
    return read, ids.all_integers


def _is_large(given: object) -> bool:
    with suppress(OSError, ValueError):  # reading it says what is wrong
        return isinstance(given, Path) and given.stat().st_size > LARGE_FILE_BYTES
    return False


def _check_id_field(field: str, table: Table, tables: Mapping[str, Table], used: set[str]) -> None:
    if not any(field in one.columns for one in tables.values()):
        raise Refused(
            f"{table.path.name}: `item_id` is {field!r}, but the fields are {list_names(table.columns)}. "
            "Name one of them, or remove `item_id` to number the rows"
        )
    if "id" in used and {"id", field} <= set(table.columns):
        raise Refused(f"{table.path.name}: the design uses `id`, which could be that field or {field!r}. Rename it")


def _used_fields(design: Design) -> set[str]:
    used = set(design.fact_fields())
    for instrument in design.instruments.values():
        used |= named_fields(instrument)
        if instrument.order:
            used -= {"A", "B"}
            used.update(instrument.arms or ())
    return used | {arm for condition in design.conditions.values() for arm in condition.arms or ()}
