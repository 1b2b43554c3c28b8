"""Studies across real sites."""
