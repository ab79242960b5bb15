"""What the rows about a whole program are called, in its report and in a comparison. It loads no pandas."""

SPAN, WITH_PAUSES = "whole span", "span with pauses"
KERNELS, COPIES, IDLE = "kernels", "copies and memsets", "idle time"
