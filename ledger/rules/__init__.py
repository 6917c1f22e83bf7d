"""What may happen next, and what it costs. Nothing here does I/O."""
