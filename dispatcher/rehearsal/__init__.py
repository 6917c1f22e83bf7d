"""Running any design for free: its requests go to a simulated marketplace on this machine, and seeded judges answer."""

from dispatcher.rehearsal.performance import Rehearsal, Rehearsed, open_rehearsal, rehearse
from dispatcher.rehearsal.task import Faults, Judge, Task

__all__ = ["Faults", "Judge", "Rehearsal", "Rehearsed", "Task", "open_rehearsal", "rehearse"]
