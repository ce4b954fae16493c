"""Intervals, verdicts and stopping rules."""
