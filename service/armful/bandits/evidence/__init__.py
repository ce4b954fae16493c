"""What is known: sums over decisions and rewards."""
