"""Sheets for human raters: what they ask, their files, and reading one that is filled in."""
