"""inTrees (Deng): extract, measure and prune conditions, then order them into a STEL."""
