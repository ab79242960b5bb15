"""The command's side of a sweep: it starts workers, follows them and replaces those that are lost."""
