"""Decisions and rewards: check, draw, commit, answer."""
