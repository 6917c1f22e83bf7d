"""The tables of a ledger file. Imported only to make them, because sqlite-utils is slow to load."""

import sqlite3
import sys
from threading import get_ident
from typing import TYPE_CHECKING

from earmark.ledger.rules.tables import TABLES
from earmark.ledger.store.projections import index_sql

if TYPE_CHECKING:
    from sqlite_utils import Database

APPEND_ONLY = ("events", "packs", "contents")


class _WithoutDataFrames:
    """An import hook that hides pandas and numpy from the thread that made it, and from no other."""

    def __init__(self) -> None:
        self._thread = get_ident()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "numpy") and get_ident() == self._thread:
            raise ModuleNotFoundError(name)


def _database_class() -> "type[Database]":
    """sqlite-utils imports pandas and numpy if it can, to learn their types, which costs more than all of earmark.

    So it is loaded without them, and that copy is kept private: a program that imports it later gets a whole one.
    """
    before = set(sys.modules)
    sys.meta_path = [hook := _WithoutDataFrames(), *sys.meta_path]  # a new list, as other threads may be reading it
    try:
        from sqlite_utils import Database
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hook]
        for name in set(sys.modules) - before:
            if name.partition(".")[0] == "sqlite_utils":
                del sys.modules[name]
    return Database


_Database = _database_class()


def create(connection: sqlite3.Connection) -> None:
    """The caller holds the transaction, so a crash leaves a whole schema or none."""
    database = _Database(connection, execute_plugins=False)
    tables: dict[str, tuple[dict[str, type], str]] = {
        "events": (
            {"seq": int, "experiment": str, "kind": str, "at": str, "body": str, "hash": bytes, "attached": bytes},
            "seq",
        ),
        "packs": ({"id": int, "data": bytes}, "id"),
        "contents": ({"ref": bytes, "pack": int}, "ref"),
        "summaries": ({"experiment": str, "head": bytes, "body": bytes}, "experiment"),
    }
    for name, (columns, key) in tables.items():
        required = set(columns) - {"attached"}
        statement = database.create_table_sql(name, columns, pk=key, not_null=required).strip().rstrip(";")
        connection.execute(statement + (" WITHOUT ROWID" if name == "contents" else ""))
    connection.execute("CREATE INDEX events_by_experiment ON events (experiment)")
    for name in APPEND_ONLY:
        for change in ("update", "delete"):
            connection.execute(
                f"CREATE TRIGGER {name}_no_{change} BEFORE {change} ON {name} "
                "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
            )


def create_projections(connection: sqlite3.Connection) -> None:
    """In place of any that are there, which other code may have laid out otherwise."""
    database = _Database(connection, execute_plugins=False)
    for name in ("state", *(table.name for table in TABLES)):
        connection.execute(f"DROP TABLE IF EXISTS {name}")
    stamp = {"experiment": str, "head": bytes, "code": str, "body": bytes}
    connection.execute(database.create_table_sql("state", stamp, pk="experiment"))
    for table in TABLES:
        name = table.name
        columns: dict[str, type] = {"experiment": str, **dict.fromkeys(table.columns, int), "body": bytes}
        if table.key != "number":
            columns[table.key] = str
        statement = database.create_table_sql(name, columns, pk=("experiment", "number")).strip().rstrip(";")
        connection.execute(f"{statement} WITHOUT ROWID")
        connection.execute(
            f"CREATE TRIGGER {name}_deleted AFTER DELETE ON {name} "
            "BEGIN DELETE FROM state WHERE experiment = old.experiment; END"
        )
        for column in (*table.identity[1:], *table.indexes):
            connection.execute(index_sql(table, column))
