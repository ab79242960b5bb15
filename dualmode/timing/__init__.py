"""Benchmark mode: how long a case takes, and whether the time can be trusted."""
