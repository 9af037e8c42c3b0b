"""Rules as boxes: overlap, reachability and witness rows."""
