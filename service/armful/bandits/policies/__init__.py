"""How to act on the evidence: one file a policy, listed in `registry`."""
