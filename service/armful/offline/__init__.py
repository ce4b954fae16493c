"""Policies without traffic: simulated environments and logs of past decisions."""
