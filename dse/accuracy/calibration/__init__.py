"""Fit the constants of a platform to measured builds."""
