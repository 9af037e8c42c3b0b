"""The methods that learn a program, and what they share."""
