"""A program that was traced several times: each run's totals, the times over the runs, and the doubts about them."""
