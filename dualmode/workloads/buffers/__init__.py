"""A case's arrays, and the copies that it rotates through."""
