"""Policies that are after an answer rather than reward."""
