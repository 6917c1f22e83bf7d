"""The SQLite file: its schema, its readers and its one writer."""
