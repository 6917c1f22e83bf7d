"""Batches: one part fills and creates them during a run, and another collects them, with or without a run."""
