"""From ncu's counters to a kernel's bottleneck."""
