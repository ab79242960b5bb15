"""What Nsight Systems writes."""
