"""Time, threads, processes and metrics: what the other parts run on."""
