"""CuPy's and PyTorch's arrays, behind the protocol."""
