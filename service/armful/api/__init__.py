"""The HTTP interface: thin routes, errors and keys."""
