"""What an experiment has shown, put so that a person can act on it."""
