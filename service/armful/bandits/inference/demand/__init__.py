"""How sales fall with the price, and the limits within which prices are tried."""
