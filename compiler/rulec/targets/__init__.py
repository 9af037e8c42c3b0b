"""One module per language, and their registry."""
