"""What is written down: events, their hash chain, the contents that they name, and older formats."""
