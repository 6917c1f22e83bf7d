"""The tables of a ledger file. Imported only to make one, because sqlite-utils is slow to load."""

import sqlite3

from sqlite_utils import Database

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
