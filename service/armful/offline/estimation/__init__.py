"""Estimates from a log that both evaluation and fitting need."""
