"""Environments for the simulator, listed in `registry`."""
