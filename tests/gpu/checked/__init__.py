"""Kernels that the check must pass, and kernels that it must catch. scripts/check_suite.py runs them too."""
