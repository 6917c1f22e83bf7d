"""What each command checks and records."""
