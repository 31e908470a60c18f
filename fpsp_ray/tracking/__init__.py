"""What becomes of results: MLflow, statistics and the report."""
