"""Calling each variant once under compute-sanitizer, and reading what that reports."""
