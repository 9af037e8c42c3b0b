"""Tree ensembles: one type, and one reader per library."""
