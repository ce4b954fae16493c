"""From the log to what a policy knows, in memory and in storage."""
