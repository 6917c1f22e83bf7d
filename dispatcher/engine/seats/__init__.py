"""What decides whether a seat may be called now: its key, health, rate limits and offers."""
