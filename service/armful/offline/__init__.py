"""Runs policies without live traffic: in simulated environments, and on logs of decisions."""
