"""Reads the Chrome traces that torch.profiler writes."""
