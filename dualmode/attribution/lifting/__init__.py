"""Writing one operator of a step, with its real tensors, as a workload of its own."""
