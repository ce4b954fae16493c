"""Worlds for the simulator to play, listed in `registry`."""
