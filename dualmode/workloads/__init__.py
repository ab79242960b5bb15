"""What is measured: cases, their axes and arrays, and the files that define them."""
