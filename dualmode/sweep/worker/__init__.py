"""The process that does all the CUDA work of a sweep."""
