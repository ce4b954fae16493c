"""Sums that depend on time: reward windows, and forgetting."""
