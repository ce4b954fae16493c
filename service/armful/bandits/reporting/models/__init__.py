"""The report and the history, as the API sends them."""
