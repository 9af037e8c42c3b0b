"""The SQL targets: one back end, with each dialect as data."""
