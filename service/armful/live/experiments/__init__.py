"""What an experiment is: its definition, and its stored form."""
