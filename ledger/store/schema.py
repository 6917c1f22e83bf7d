"""The tables of a ledger file. Imported only to make them, because sqlite-utils is slow to load."""

import sqlite3

from sqlite_utils import Database

from earmark.ledger.rules.tables import TABLES
from earmark.ledger.store.projections import index_sql

APPEND_ONLY = ("events", "packs", "contents")


def create(connection: sqlite3.Connection) -> None:
    """The caller holds the transaction, so a crash leaves a whole schema or none."""
    database = Database(connection, execute_plugins=False)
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
    database = Database(connection, execute_plugins=False)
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
