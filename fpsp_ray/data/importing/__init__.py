"""From a researcher's own files to a dataset."""
