"""Users' data and its schema."""
