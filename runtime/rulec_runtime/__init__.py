"""The rule IR and its two evaluators. Needs only NumPy."""
