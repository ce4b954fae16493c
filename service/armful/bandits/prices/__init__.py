"""Which prices may be quoted, and how much exploring them may cost."""
