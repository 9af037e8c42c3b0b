"""The rule language: parse, validate and print."""
