"""Everything that touches CUDA, behind the protocol in `gpu.protocol`."""
