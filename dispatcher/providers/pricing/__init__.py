"""Price bounds from each provider's catalogue."""
