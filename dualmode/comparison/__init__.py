"""Two runs, or two profiles, against each other."""
