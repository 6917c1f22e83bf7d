"""Registered rules: from figures to the verdicts of predictions and failure criteria."""
