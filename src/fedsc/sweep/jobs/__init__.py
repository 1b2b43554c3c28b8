"""How a job runs its steps."""
