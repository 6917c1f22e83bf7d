"""Outgoing HTTP: requests and responses as values, and the one module that sends them."""
