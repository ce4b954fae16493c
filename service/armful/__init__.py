"""A self-hosted decision service: multi-armed bandits over HTTP."""
