"""The single writer: it schedules calls, records what happens and carries out commands."""
