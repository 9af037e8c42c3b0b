"""Rules learned on disjoint parts, merged with conflict resolution."""
