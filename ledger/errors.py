"""Whose fault it was decides the exception, and the exception decides the exit code."""


class EarmarkError(Exception):
    """Base of every error that earmark explains to its user."""

    exit_code = 2


class Refused(EarmarkError):
    """The input or the command cannot be accepted. Nothing was sent and nothing was written."""


class NeedsNewerRelease(Refused):
    """A ledger, bundle or event uses something that this release does not know. It is not thereby broken."""


class BrokenLog(EarmarkError):
    """A stored event is altered, missing, or breaks a rule."""

    exit_code = 1


class StorageError(EarmarkError):
    """The ledger file cannot be read or written: a full disk, a read-only folder, a damaged file."""


class DamagedFile(StorageError):
    """The ledger file is cut off, overwritten, or no database at all."""
