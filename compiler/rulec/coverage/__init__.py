"""Candidate conditions as arrays, and the rows they cover as bitsets."""
