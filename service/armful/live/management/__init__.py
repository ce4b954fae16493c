"""What the admin key does: editing experiments, and reading their logs and reports."""
