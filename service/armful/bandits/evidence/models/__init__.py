"""The sums behind the contextual models."""
