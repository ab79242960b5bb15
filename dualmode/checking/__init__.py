"""The check of a result."""
