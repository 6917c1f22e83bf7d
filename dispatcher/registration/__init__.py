"""Turning a design into a registration: its prompts, its cells in order, and how it differs from the last."""
