"""Logs of past decisions, as files and as rows."""
