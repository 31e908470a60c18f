"""A sweep: its file, its grid, the search, and the driver."""
