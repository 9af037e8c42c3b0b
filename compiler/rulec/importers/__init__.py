"""Read a fitted model, or its file, as a program or as a teacher. There is one reader for each library."""
