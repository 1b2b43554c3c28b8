"""What the coordinator does: write the study file."""
