"""The model in the terminal."""
