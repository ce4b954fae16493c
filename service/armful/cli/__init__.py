"""The `armful` command."""
