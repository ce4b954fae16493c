"""Fits an environment to a log, so that policies can be simulated on it."""
