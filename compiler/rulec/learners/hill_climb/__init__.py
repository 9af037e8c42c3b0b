"""RF+HC: a voting set of rules, chosen from a forest by hill climbing."""
