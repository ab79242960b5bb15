"""Cards and their peaks."""
