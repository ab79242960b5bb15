"""The model as DataFrames, for CSV, JSON and users' own code."""
