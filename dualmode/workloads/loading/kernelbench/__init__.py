"""Files in KernelBench's form as targets. Only `outline`, `pairing` and `workload` can be imported without PyTorch."""
