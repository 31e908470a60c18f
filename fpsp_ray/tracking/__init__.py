"""MLflow, and statistics."""
