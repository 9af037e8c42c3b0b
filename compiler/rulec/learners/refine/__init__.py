"""The best list for a given number of rules."""
