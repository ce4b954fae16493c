"""Posteriors: draws from them, the chance of being the best, and roots of their covariances."""
