"""The dataset, and the ways to get one."""
