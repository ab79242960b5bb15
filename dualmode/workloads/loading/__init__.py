"""From a target to its workloads."""
