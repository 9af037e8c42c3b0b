"""How good rules are: hold-out splits, counts by rule and class, and every metric."""
