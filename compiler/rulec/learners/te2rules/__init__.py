"""TE2Rules: rules that explain one class of a tree ensemble."""
