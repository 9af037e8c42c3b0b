"""Cards as CSV and xlsx: our layout in both directions, and the tables of bins that other tools save."""
