"""What a traced step shows: its kernels ranked, their sums by line and module, and the waste between them."""
