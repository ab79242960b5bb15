"""Profile mode: one iteration, or any program, under Nsight Compute or Nsight Systems."""
