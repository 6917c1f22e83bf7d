"""Running any design for free: its requests go to a simulated marketplace on this machine, and seeded judges answer."""

from earmark.dispatcher.rehearsal.run import Rehearsal, Rehearsed, open_rehearsal, rehearse
from earmark.dispatcher.rehearsal.task import Faults, Judge, Task, likes_length, writes_about

__all__ = [
    "Faults",
    "Judge",
    "Rehearsal",
    "Rehearsed",
    "Task",
    "likes_length",
    "open_rehearsal",
    "rehearse",
    "writes_about",
]
