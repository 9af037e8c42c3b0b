"""The Jinja templates of the targets, as package data."""
