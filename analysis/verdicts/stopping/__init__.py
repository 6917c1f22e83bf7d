"""Stopping a stage once its predictions are settled."""
