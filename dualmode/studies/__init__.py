"""What the rows of a sweep show together."""
