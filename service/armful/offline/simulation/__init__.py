"""Plays policies against environments, and compares them."""
