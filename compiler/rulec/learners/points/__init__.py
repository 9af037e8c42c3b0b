"""`--method points`: a card on which each line adds points."""
