"""What only the report and its verdict read."""
