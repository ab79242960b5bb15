"""Timing blocks of launches with CUDA events."""
