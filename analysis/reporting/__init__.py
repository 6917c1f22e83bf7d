"""The report: one set of numbers, as HTML, Markdown and JSON."""
