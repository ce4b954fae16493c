"""Tables and queries: the only place with SQL or a dialect."""
