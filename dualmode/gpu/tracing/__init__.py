"""What a block really ran, from CUPTI's activity records."""
