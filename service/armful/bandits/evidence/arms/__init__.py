"""Each arm's own record, which the policies without context read."""
