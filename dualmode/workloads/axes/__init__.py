"""From options and shapes files to the cases of a sweep."""
