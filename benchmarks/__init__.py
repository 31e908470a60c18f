"""Each speed claim, measured beside its baseline in one run: `python -m benchmarks --help`."""
