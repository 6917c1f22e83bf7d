"""Where an experiment stands: its cells, scores, status and audit."""
